"""Build the manual as a site, in `site` below the folder that is named. `make docs` runs this.

The pages link to files all over the repository. Each such file becomes a page too, so that the site stands alone.
"""

import posixpath
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

REPOSITORY = Path(__file__).resolve().parents[2]
MANUAL = REPOSITORY / "docs"
CONTENTS = MANUAL / "README.md"
SETTINGS = Path(__file__).with_name("site.yaml")

LOCAL_LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#]+")
ENTRY_OF_CONTENTS = re.compile(r"[-|] \[(?P<title>.+?)\]\((?P<link>[^)#]+)\)")
NOT_SEARCHED = "---\nsearch:\n  exclude: true\n---\n"


def is_asset(path: Path) -> bool:
    """Whether it is a picture or another file of the manual that is served as it is."""
    return path.is_relative_to(MANUAL) and path.suffix in (".json", ".png", ".svg")


def place_of(path: Path) -> str:
    """Where a file or folder of the repository lies among the site's sources."""
    if is_asset(path) or (path.is_relative_to(MANUAL) and path.suffix == ".md"):
        return path.relative_to(MANUAL).as_posix()
    return f"repository/{path.relative_to(REPOSITORY).as_posix().removesuffix('.md')}.md"


def listing(folder: Path) -> str:
    """A page that links to each file below a folder."""
    names = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()]
    shown = [name for name in names if not any(part.startswith((".", "__pycache__")) for part in name.parts)]
    items = "".join(f"- [`{name}`]({folder.name}/{name})\n" for name in shown)
    return f"{NOT_SEARCHED}# {folder.relative_to(REPOSITORY)}\n\n{items}"


def source_page(file: Path) -> str:
    language = file.suffix.removeprefix(".")
    return f"{NOT_SEARCHED}# {file.relative_to(REPOSITORY)}\n\n````{language}\n{file.read_text()}````\n"


def page_of(path: Path) -> tuple[str, list[Path]]:
    """The Markdown for a file or folder, with its links turned to the site's own pages; and what those lead to."""
    if path.is_file() and path.suffix != ".md":
        return source_page(path), []

    linked = []

    def turned(link: re.Match[str]) -> str:
        target = (path.parent / link[0]).resolve(strict=True)
        linked.append(target)
        return posixpath.relpath(place_of(target), posixpath.dirname(place_of(path)) or ".")

    text = listing(path) if path.is_dir() else path.read_text()
    return LOCAL_LINK.sub(turned, text), linked


def gather(sources: Path) -> None:
    """Copy all that can be reached from the contents."""
    waiting = [CONTENTS]
    while waiting:
        path = waiting.pop()
        target = sources / place_of(path)
        if target.exists():
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if is_asset(path):
            shutil.copy(path, target)
        else:
            text, linked = page_of(path)
            target.write_text(text)
            waiting += linked


def menu() -> list[Any]:
    """The contents' headings, each with the pages that the items or rows below it start with."""
    top: list[Any] = [{"Contents": CONTENTS.name}]
    section = top
    entries = top
    for line in CONTENTS.read_text().splitlines():
        entry = ENTRY_OF_CONTENTS.match(line)
        if entry:
            entries.append({entry["title"]: place_of((MANUAL / entry["link"]).resolve())})
        elif line.startswith("## "):
            section = []
            entries = section
            top.append({line.removeprefix("## "): section})
        elif line.startswith("### "):
            entries = []
            section.append({line.removeprefix("### "): entries})
    return top


def build(folder: Path) -> None:
    sources = folder / "site-sources"
    shutil.rmtree(sources, ignore_errors=True)
    gather(sources)
    shutil.copy(SETTINGS.with_suffix(".css"), sources)

    settings = YAML().load(SETTINGS)
    settings.update(docs_dir=sources.name, site_dir="site", nav=menu())
    file = folder / "mkdocs.yml"
    YAML().dump(settings, file)
    subprocess.run([sys.executable, "-m", "zensical", "build", "--clean", "--strict", "-f", file], check=True)


if __name__ == "__main__":
    build(Path(sys.argv[1]).resolve())
