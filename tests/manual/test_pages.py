"""The manual as it reads in the repository."""

import re
import subprocess
import sys

import pytest
from support.manual.checks import EXTRAS
from support.manual.pages import MANUAL, PAGES, REPOSITORY, blocks_of, name_of

import shardline

GUIDES = sorted(MANUAL.glob("guides/*.md"))


def anchors_of(page):
    """As GitHub makes them of the headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    titles = re.findall(r"^#+ (.+)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.slow
def test_the_generated_pages_are_current(tmp_path):
    subprocess.run([sys.executable, MANUAL / "tools/generate.py", tmp_path], check=True)
    generated = [file.relative_to(tmp_path) for file in tmp_path.rglob("*.*")]
    assert len(generated) == 5
    for name in generated:
        assert (MANUAL / name).read_text() == (tmp_path / name).read_text(), "run `make docs`"


@pytest.mark.parametrize("page", [*PAGES, *sorted(REPOSITORY.glob("components/**/*.md"))], ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target), path


def test_the_contents_list_every_page():
    contents = (MANUAL / "README.md").read_text()
    names = [str(page.relative_to(MANUAL)) for page in MANUAL.rglob("*.md")]
    assert [name for name in names if f"]({name})" not in contents] == ["README.md"]


@pytest.mark.parametrize("page", GUIDES, ids=name_of)
def test_a_guide_starts_with_an_example_that_runs(page):
    first = blocks_of(page)[0]
    assert "needs" not in first.directives
    assert "illustration" not in first.directives


def test_each_page_that_the_code_names_exists():
    files = [file for folder in ("src", "benchmarks") for file in REPOSITORY.glob(f"{folder}/**/*.py")]
    named = {name for file in files for name in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert named
    assert [name for name in named if not (REPOSITORY / name).exists()] == []


def test_the_changelog_starts_with_this_version():
    assert re.search(r"^## (.+)", (REPOSITORY / "CHANGELOG.md").read_text(), re.MULTILINE)[1] == shardline.__version__


def test_every_extra_is_on_the_page_about_installing():
    page = (MANUAL / "install.md").read_text()
    assert [extra for extra in EXTRAS if f"`{extra}`" not in page] == []


@pytest.mark.parametrize("file", sorted(REPOSITORY.glob("pipelines/*.yaml")), ids=lambda file: file.name)
def test_example_pipelines_load(file):
    assert shardline.load(file).source.uri
