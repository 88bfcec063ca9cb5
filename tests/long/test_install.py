"""A plain install, outside the checkout, takes a newcomer through the manual."""

import re
import subprocess
import sys

import pytest
from support.manual.pages import MANUAL, REPOSITORY
from support.manual.reader import follow
from support.manual.terminal import Terminal

UV = [sys.executable, "-m", "uv", "--quiet"]
PAGES_AND_EXTRAS = [
    ("guides/sql.md", ""),
    ("guides/serving.md", ""),
    ("guides/databases.md", "postgresql"),
    ("tutorial.md", "airflow,kubeflow,s3"),
]
"""In the order in which their extras are added."""


@pytest.fixture(params=["wheel", "git"])
def url(request, tmp_path):
    if request.param == "git":
        return f"git+{REPOSITORY.as_uri()}"
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, REPOSITORY], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    return wheel.as_uri()


def install(environment, requirement):
    pins = ["--constraint", REPOSITORY / "requirements/dev.txt"]
    subprocess.run([*UV, "pip", "install", "--python", environment, *pins, requirement], check=True)


def test_the_tutorial_and_three_guides(url, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    environment = tmp_path / "venv"
    subprocess.run([*UV, "venv", "--python", sys.executable, environment], check=True)
    install(environment, f"shardline @ {url}")

    terminal = Terminal(tmp_path, environment / "bin")
    terminal.run("shardline convert s3://my-bucket/orders.csv orders.parquet", status=2)
    assert f'pip install "shardline[s3] @ {url}' in terminal.output

    for page, extras in PAGES_AND_EXTRAS:
        install(environment, f"shardline[{extras}] @ {url}")
        folder = tmp_path / page
        folder.mkdir(parents=True)
        follow(MANUAL / page, folder, environment / "bin")


def test_the_small_install_from_git_gives_commands_that_work(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    environment = tmp_path / "venv"
    subprocess.run([*UV, "venv", "--python", sys.executable, environment], check=True)
    install(environment, f"shardline-skinny @ git+{REPOSITORY.as_uri()}#subdirectory=skinny")
    terminal = Terminal(tmp_path, environment / "bin")
    settings = "{name: returns, source: s3://b/orders.csv, label: returned, root: s3://b/r}"
    (terminal.folder / "returns.yaml").write_text(settings)

    terminal.run("shardline compile returns.yaml -o compiled.yaml", status=2)
    (requirement,) = re.findall(r'pip install "(.+?)"', terminal.output)
    install(environment, requirement)
    terminal.run("shardline compile returns.yaml -o compiled.yaml")

    assert not list(environment.glob("lib/*/site-packages/pyarrow"))
