"""A pipeline file with a plug-in from outside: the warning when it is compiled, and a container that lacks it."""

import json
import os
import subprocess
import sys

import pytest
import yaml
from support import cli
from support.orchestrators import Airflow

import shardline
from shardline.orchestration import transport

BASE = {"name": "churn", "source": "s3://data/rows.lines", "label": "churned", "root": "s3://work"}
MODULE = """
from shardline.formats.base import FileFormat
from shardline.spec.base import Section

class LinesSettings(Section):
    line_width: int = 80

class Lines(FileFormat):
    name = "lines"
    extensions = ("lines",)
    Settings = LinesSettings
"""
USES_IT = "the pipeline file uses the format 'lines' of their-formats"
_PRINT_USED = """
import json, sys, shardline
from shardline.orchestration import required_plugins
for settings in json.loads(sys.argv[1]):
    print(len(required_plugins.used_by(shardline.load(settings))))
"""
_PRINT_WARNINGS = """
import json, sys, warnings
from shardline.orchestration.airflow import pipeline_dag
file = json.loads(sys.argv[1])
own_image = {"resources": {"image": "mine:1"}}
counts = []
for settings, pods, arguments in [({}, True, {}), ({}, False, {}), (own_image, True, {}), ({}, True, {"image": "a"})]:
    with warnings.catch_warnings(record=True, action="always") as caught:
        pipeline_dag(file | settings, pods=pods, operator_args=arguments)
    counts.append(sum("Shardline's images lack" in str(warning.message) for warning in caught))
print("warnings:", counts)
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The variables with which a new process finds a package that adds a file format."""
    site = tmp_path_factory.mktemp("site")
    (site / "their_formats.py").write_text(MODULE)
    metadata = site / "their_formats-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: their-formats\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[shardline.file_formats]\nlines = their_formats:Lines\n")
    return {"PYTHONPATH": str(site)}


def python(variables, *arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=True)


@pytest.fixture(scope="module")
def compiled(installed, tmp_path_factory):
    """What `compile` says, and the text that it hands to a step."""
    file = tmp_path_factory.mktemp("compiled") / "pipeline.yaml"
    file.write_text(json.dumps(BASE | {"resources": {"steps": {"validate": {"image": "mine:1"}}}}))
    output = file.with_name("out.yaml")
    done = python(installed, "-m", "shardline", "compile", file, "-o", output, "--until", "transform")
    tasks = next(yaml.safe_load_all(output.read_text()))["root"]["dag"]["tasks"]
    text = tasks["shardline-ingest"]["inputs"]["parameters"]["pipeline"]["runtimeValue"]["constant"]
    return " ".join(done.stderr.split()), text


def test_compile_names_the_plugin_and_the_steps_that_still_have_a_default_image(compiled):
    messages, _ = compiled
    assert f"{USES_IT}, which Shardline's images lack; build an image for ingest, transform, and" in messages


def test_a_step_that_lacks_the_plugin_says_what_to_install(compiled, monkeypatch):
    _, text = compiled
    monkeypatch.setenv(transport.PIPELINE_VARIABLE, text)
    message = " ".join(cli.shardline("step", "ingest", status=2).stderr.split())
    assert f"{USES_IT}, which the Python that runs this step lacks; install their-formats" in message


def test_a_step_that_has_the_plugin_reads_the_pipeline(compiled, installed):
    _, text = compiled
    script = "import sys; from shardline.orchestration.transport import unpacked; print(unpacked(sys.argv[1]).name)"
    assert python(installed, "-c", script, text).stdout == "churn\n"


def test_a_format_is_known_by_its_name_its_extension_or_its_key(installed):
    files = [
        BASE | {"source": "s3://data/rows.csv"},
        BASE | {"source": {"uri": "s3://data/rows/", "format": "lines"}},
        BASE | {"source": {"uri": "s3://data/rows/", "line_width": 72}},
        BASE | {"source": "s3://data/rows.csv", "predict": "s3://data/new.lines.gz"},
        BASE | {"source": "s3://data/rows.csv", "joins": {"a": {"source": "s3://data/a.lines", "key": "id"}}},
    ]
    assert python(installed, "-c", _PRINT_USED, json.dumps(files)).stdout.split() == ["0", "1", "1", "1", "1"]


@pytest.mark.slow
def test_a_dag_warns_only_if_its_pods_would_get_the_default_images(installed, tmp_path):
    airflow = Airflow(tmp_path, tmp_path, database=False)
    assert "warnings: [1, 0, 0, 0]" in airflow.python("-c", _PRINT_WARNINGS, json.dumps(BASE), **installed)


@pytest.mark.parametrize("damaged", [7, ["lines"], [{"name": "lines"}]])
def test_a_damaged_list_of_plugins_is_refused(damaged):
    with pytest.raises(shardline.InputError, match="list of plug-ins is damaged"):
        transport.unpacked(json.dumps(BASE | {"required_plugins": damaged}))
