"""shardline-skinny, in an environment of its own with the example package."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import shardline

REPOSITORY = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet"]
MOST_BYTES = 100e6

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """With the `kubeflow` extra, at the versions of the environment that runs the tests."""
    folder = tmp_path_factory.mktemp("skinny")
    pins = folder / "pins.txt"
    freeze = [*UV[:-1], "pip", "freeze", "--python", sys.executable, "--exclude-editable"]
    pins.write_bytes(subprocess.check_output(freeze))
    subprocess.run([*UV, "venv", "--python", sys.executable, folder / "venv"], check=True)
    install = [*UV, "pip", "install", "--python", folder / "venv", "--constraint", pins]
    fresh = ["--refresh-package", "shardline-skinny", "--refresh-package", "shardline-example"]
    subprocess.run([*install, *fresh, f"{REPOSITORY}/skinny[kubeflow]", REPOSITORY / "examples/plugin"], check=True)
    return folder / "venv"


def command(venv, *arguments, status=0):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run([venv / "bin/shardline", *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def test_it_is_small_and_has_no_data_library(venv):
    assert sum(path.stat().st_size for path in venv.rglob("*") if path.is_file() and not path.is_symlink()) < MOST_BYTES
    installed = {path.name for path in venv.glob("lib/*/site-packages/*")}
    assert "kfp" in installed
    assert not installed & {"numpy", "pyarrow", "apache_beam", "duckdb", "tensorflow"}


def test_it_has_every_file_of_the_package(venv):
    def listed(package):
        return {path.relative_to(package) for path in package.rglob("*.*") if path.suffix != ".pyc"}

    (installed,) = venv.glob("lib/*/site-packages/shardline")
    assert listed(installed) == listed(Path(shardline.__file__).parent)


def test_it_compiles_a_pipeline_with_plug_ins_and_warns_that_the_images_lack_them(venv, file, tmp_path):
    done = command(venv, "compile", file, "--root", "s3://bucket/root", "-o", tmp_path / "compiled.yaml")
    assert "winsorize" in (tmp_path / "compiled.yaml").read_text()
    assert "shardline-example" in done.stderr


@pytest.mark.parametrize("example", sorted(REPOSITORY.glob("pipelines/*.yaml")), ids=lambda file: file.name)
def test_it_compiles_the_example_pipelines(venv, example, tmp_path):
    command(venv, "compile", example, "--root", "s3://bucket/root", "-o", tmp_path / "compiled.yaml")
    assert "ingest" in (tmp_path / "compiled.yaml").read_text()


def test_it_loads_every_plug_in_for_the_json_schema(venv):
    schema = json.loads(command(venv, "schema").stdout)
    assert {"delimiter", "jars", "widths"} <= schema["$defs"]["SourceSettings"]["properties"].keys()


def test_a_run_says_what_to_install(venv, file):
    error = " ".join(command(venv, "run", file, status=2).stderr.split())
    assert "shardline-skinny only checks and compiles" in error
    assert 'pip uninstall --yes shardline-skinny && pip install "."' in error


def test_a_missing_extra_is_added_to_the_small_install(venv, file):
    error = command(venv, "versions", file, "--set", "publish.uri=s3://bucket/models", status=2).stderr
    assert 'run `pip install "./skinny[s3]"` in a clone' in " ".join(error.split())
