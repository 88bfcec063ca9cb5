"""The images of the steps that write or check an export format, and what is said if none will do."""

import pytest
from support.orchestrators import REPOSITORY

import shardline
from shardline.doctor import in_pod
from shardline.export.base import EXPORT_FORMATS
from shardline.orchestration import transport
from shardline.orchestration.images import FORMAT_EXTRAS, IMAGES
from shardline.orchestration.step_pods import resources_of, warnings_of
from shardline.steps.table import STEPS

BASE = {"name": "churn", "source": "s3://data/rows.csv", "label": "churned"}
PACKAGES = {"coreml": "coremltools", "gguf": "gguf", "pmml": "jpmml-evaluator"}


def warnings_by_step(**sections):
    pipeline = shardline.load(BASE | sections)
    return {name: warning for name, step in STEPS.items() for warning in warnings_of(step, pipeline)}


def test_the_extra_of_every_built_in_format_stands_for_a_need():
    built_in = [format for name, format in EXPORT_FORMATS.items() if not EXPORT_FORMATS.outside_package(name)]
    assert {format.extra.name for format in built_in if format.extra} == set(FORMAT_EXTRAS)


@pytest.mark.parametrize("image", IMAGES)
def test_an_image_is_chosen_for_just_the_formats_whose_packages_it_pins(image):
    pinned = (REPOSITORY / f"requirements/image-{image}.txt").read_text()
    installed = {extra for extra, package in PACKAGES.items() if f"\n{package}==" in pinned}
    assert installed == {extra for extra in PACKAGES if FORMAT_EXTRAS[extra] in IMAGES[image]}


@pytest.mark.parametrize("framework", ["tensorflow", "torch"])
def test_a_networks_own_image_writes_core_ml_and_gguf(framework):
    sections = {"train": {"model": "linear", "framework": framework}, "export": ["onnx", "coreml", "gguf"]}
    pipeline = shardline.load(BASE | sections)
    for step in ["train", "export"]:
        assert f"shardline-{framework}:" in resources_of(STEPS[step], pipeline).image
    assert warnings_by_step(**sections) == {}


@pytest.mark.parametrize("format", ["pmml", "mleap"])
def test_the_steps_that_need_a_jvms_reader_get_a_warning_until_an_image_is_named(format):
    sections = {"train": {"model": "gbdt"}, "export": [format]}
    warnings = warnings_by_step(**sections)
    assert list(warnings) == ["train", "export"]
    assert f"export also needs the `{format}` extra" in warnings["export"]
    assert "shardline-onnx lacks" in warnings["export"]

    named = {"steps": {step: {"image": "mine:1"} for step in warnings}}
    assert warnings_by_step(**sections, resources=named) == {}


def test_train_needs_no_reader_if_its_workers_have_pods_of_their_own():
    assert list(warnings_by_step(train={"model": "linear", "launcher": "trainjob"}, export=["pmml"])) == ["export"]


def test_a_probe_finds_that_an_image_lacks_a_formats_reader(tmp_path, monkeypatch):
    sections = {"root": str(tmp_path), "train": {"model": "gbdt"}, "export": ["mleap"]}
    monkeypatch.setenv(transport.PIPELINE_VARIABLE, transport.packed(shardline.load(BASE | sections)))
    monkeypatch.setenv(in_pod.VERSION_VARIABLE, shardline.__version__)
    monkeypatch.delenv("CLASSPATH", raising=False)
    message = tmp_path / "termination-log"
    monkeypatch.setattr(in_pod, "TERMINATION_LOG", message)

    def image_finding(step):
        in_pod.main("0", step)
        return in_pod.FINDINGS.validate_json(message.read_bytes())[0]

    assert image_finding("evaluate").status == "ok"
    finding = image_finding("export")
    assert finding.status == "failed"
    assert "`export: mleap` needs" in finding.text
