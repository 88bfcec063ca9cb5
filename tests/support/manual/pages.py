"""The manual's pages, and the examples on them."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).parents[3]
MANUAL = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md", *sorted(MANUAL.rglob("*.md"))]

NOT_RUN = {"needs", "tested", "illustration"}
DIRECTIVES = {*NOT_RUN, "continues", "interrupt", "listens", "replace", "status", "until", "with"}

_BLOCK = re.compile(r"((?:^ *<!--.*-->\n)*)^ *```(\w*)\n((?:.*\n)*?) *```$", re.MULTILINE)
_DIRECTIVE = re.compile(r"<!-- (\w+):? ?(.*?) ?-->")
_FILE_HEADER = re.compile(r"(?:#|//|--) (?P<append>add to )?(?P<name>[\w./-]+\.\w+|[\w./-]*Dockerfile)\n")


@dataclass(frozen=True)
class Block:
    """A fenced block, with what the comments above it say of it."""

    place: str
    language: str
    text: str
    directives: dict[str, str]

    @property
    def is_run(self):
        return not NOT_RUN & self.directives.keys()

    @property
    def file(self):
        """The name in a first line like `# orders.yaml` or `# add to orders.yaml`."""
        header = _FILE_HEADER.match(self.text)
        return header["name"] if header else None

    @property
    def is_appended(self):
        return bool(_FILE_HEADER.match(self.text)["append"])


def name_of(page):
    return str(page.relative_to(REPOSITORY))


def blocks_of(page):
    text = page.read_text()
    blocks = []
    for match in _BLOCK.finditer(text):
        line = text.count("\n", 0, match.start(2)) + 1
        directives = dict(_DIRECTIVE.findall(match[1]))
        blocks.append(Block(f"{name_of(page)}:{line}", match[2], textwrap.dedent(match[3]), directives))
    return blocks


def files_of(page):
    """The text of each file that a page has its reader save, by name."""
    files = {}
    for block in blocks_of(MANUAL / page):
        if block.file:
            earlier = files[block.file] if block.is_appended else ""
            files[block.file] = earlier + block.text
    return files
