"""Finding Beam's runner by its name."""

import sys

import pytest

from shardline import InputError
from shardline.compute.beam_runner import runner_for
from shardline.spec.beam import BeamSettings


def test_dask_without_its_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match="DaskRunner needs"):
        runner_for(BeamSettings(runner="DaskRunner"))
