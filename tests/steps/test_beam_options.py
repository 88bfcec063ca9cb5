"""`beam.options` as Beam's own parser and runners come to see them."""

import subprocess
import sys

import pytest
from apache_beam.options.pipeline_options import PipelineOptions, WorkerOptions
from support import cli
from support.data import churn_pipeline

from shardline.compute.beam_options import check_names, pipeline_options
from shardline.errors import SettingError
from shardline.spec.beam import BeamSettings

DEFAULTS = PipelineOptions([]).get_all_options()
BOOLEANS = sorted(name for name, value in DEFAULTS.items() if isinstance(value, bool))


def as_beam_sees(**options):
    given = BeamSettings(options=options).options
    return pipeline_options(given).get_all_options(retain_unknown_options=True)


def test_use_public_ips_false_reaches_the_view_that_dataflow_reads():
    given = BeamSettings(options={"use_public_ips": False}).options
    assert pipeline_options(given).view_as(WorkerOptions).use_public_ips is False


@pytest.mark.parametrize("value", [True, False])
@pytest.mark.parametrize("name", [*BOOLEANS, "use_public_ips", "save_main_session"])
def test_every_boolean_takes_both_values(name, value):
    assert as_beam_sees(**{name: value})[name] is value


@pytest.mark.parametrize("value", [True, False])
@pytest.mark.parametrize(
    "name", ["use_public_ips", "save_main_session", "pipeline_type_check", "direct_runner_use_stacked_bundle"]
)
def test_a_negated_flag_sets_the_opposite(name, value):
    assert as_beam_sees(**{f"no_{name}": value})[name] is not value


@pytest.mark.parametrize("value", [True, False])
def test_a_boolean_that_only_the_job_server_knows_keeps_its_value(value):
    assert as_beam_sees(object_reuse=value)["object_reuse"] is value


def test_other_values_are_parsed_by_beam():
    seen = as_beam_sees(num_workers=3, experiments=["a", "b"], job_name=False, machine_type="n2-standard-2")
    assert seen["num_workers"] == 3
    assert seen["experiments"] == ["a", "b"]
    assert seen["job_name"] == "false"
    assert seen["machine_type"] == "n2-standard-2"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"use_public_ips": "never"}, "beam.options.use_public_ips: must be true or false, not 'never'"),
        ({"use_public_ips": True, "no_use_public_ips": True}, "beam.options.no_use_public_ips: contradicts"),
        ({"num_workers": "many"}, "beam.options.num_workers: invalid int value: 'many'"),
        ({"autoscaling_algorithm": "FAST"}, "beam.options.autoscaling_algorithm: invalid choice: 'FAST'"),
    ],
)
def test_a_wrong_value_is_refused(options, message):
    with pytest.raises(SettingError, match=message):
        as_beam_sees(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"use_public_ip": "false"}, "did you mean 'use_public_ips'"),
        ({"object_reus": "true"}, "did you mean 'object_reuse'"),
        ({"object_reuse": "1"}, "must be true or false"),
        ({"max_bundle_size": "big"}, "must be a whole number"),
    ],
)
def test_an_option_is_checked_against_those_of_beam_and_the_job_server(options, message):
    with pytest.raises(SettingError, match=message):
        check_names(options, {"object_reuse": bool, "max_bundle_size": int})


def test_the_default_runner_notes_an_option_that_it_does_not_know(tmp_path):
    file = churn_pipeline(tmp_path, 300, beam={"options": {"object_reuse": True}})
    done = cli.shardline("run", file, "--until", "validate")
    assert done.stderr.count("FnApiRunner ignores beam.options.object_reuse") == 1


@pytest.mark.parametrize(
    ("beam", "message"),
    [
        ({"runner": "BundleBasedDirectRunner", "options": {"use_public_ip": False}}, "did you mean 'use_public_ips'"),
        ({"runner": "PortableRunner"}, "job_endpoint: is required for PortableRunner"),
        ({"runner": "Flunk"}, "Unexpected pipeline runner: Flunk"),
    ],
)
def test_another_runner_refuses_wrong_settings(tmp_path, beam, message):
    file = churn_pipeline(tmp_path, 300, beam=beam)
    assert message in cli.shardline("run", file, "--until", "ingest", status=2).stderr


WITHOUT_DATAFLOWS_CLIENT = """
import sys
sys.modules["google.cloud.dataflow"] = None
from shardline.compute.beam_runner import runner_for
from shardline.spec.beam import BeamSettings
runner_for(BeamSettings(runner="DataflowRunner"))
"""


def test_dataflow_without_its_client_says_what_to_install():
    done = subprocess.run([sys.executable, "-c", WITHOUT_DATAFLOWS_CLIENT], capture_output=True, text=True)
    assert 'InputError: DataflowRunner needs Google\'s client: run `pip install "apache-beam[gcp]"`' in done.stderr
