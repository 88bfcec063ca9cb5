"""What can be told of the images without building them. tests/cluster runs the built ones."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support.orchestrators import REPOSITORY


def lines(name):
    return {line for line in (REPOSITORY / "requirements" / name).read_text().splitlines() if line[:1] not in "#"}


@pytest.mark.parametrize("file", sorted(REPOSITORY.glob("images/*.Dockerfile")), ids=lambda file: file.stem)
def test_a_dockerfile_is_clean_and_ends_as_a_user_other_than_root(file):
    done = subprocess.run([Path(sys.executable).with_name("hadolint"), file], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
    assert re.findall(r"^USER (.*)", file.read_text(), re.MULTILINE)[-1] == "10001"
    assert "ARG BASE_IMAGE=" in file.read_text()


def instructions(image):
    """Those that install an image's libraries, and those that follow them."""
    text = (REPOSITORY / "images" / f"{image}.Dockerfile").read_text()
    uncommented = "\n".join(line for line in text.splitlines() if line[:1] not in "#")
    libraries, _, ending = uncommented.partition("ENV HOME=")
    return libraries, ending


@pytest.mark.parametrize(
    ("image", "smaller"),
    [
        ("onnx", "data"),
        ("databases", "onnx"),
        ("tensorflow", "onnx"),
        ("tensorflow-cuda", "tensorflow"),
        ("torch", "onnx"),
    ],
)
def test_an_image_only_adds_layers_to_a_smaller_one(image, smaller):
    """Each file builds by itself, and a node pulls their common layers once only while these are spelled alike."""
    libraries, ending = instructions(image)
    smaller_libraries, smaller_ending = instructions(smaller)
    assert libraries.startswith(smaller_libraries)
    assert ending == smaller_ending


def test_the_servers_image_builds_the_package_as_the_others_do():
    stages = [instructions(image)[0].rpartition("FROM base")[0] for image in ("serve", "data")]
    assert "AS package" in stages[0]
    assert stages[0] == stages[1]


@pytest.mark.parametrize(
    ("name", "without"),
    [
        ("image-tensorflow", []),
        ("image-onnx", ["tensorflow"]),
        ("image-data", ["models"]),
        ("image-serve", ["steps"]),
    ],
)
def test_a_pinned_list_has_the_dependencies_at_the_versions_that_are_tested(name, without):
    declared = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    left_out = {package for kind in without for package in lines(f"without-{kind}.in")}
    pinned = {line.partition("==")[0] for line in lines(f"{name}.txt")}
    assert {canonicalize_name(Requirement(text).name) for text in declared} - pinned == left_out, "run `make lock`"
    assert lines(f"{name}.txt") <= lines("dev.txt"), "run `make lock`"
