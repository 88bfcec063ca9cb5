"""Following a page from top to bottom, as its reader would."""

import re
from contextlib import ExitStack
from dataclasses import replace

from ruamel.yaml import YAML

import shardline
from shardline.sample.files import write_sample
from support.manual.pages import blocks_of
from support.manual.servers import SERVERS
from support.manual.terminal import Terminal, lines_not_printed
from support.programs import free_port

_FIRST_PIPELINE = """
name: returns
source: {uri: orders.csv}
label: returned
train: {model: gbdt}
export: [onnx]
"""
"""What the fragments of a page that has shown no pipeline file are added to."""


def follow(page, folder, programs=None):
    """Do all that a page says, in a new folder. `programs` is the `bin` of another install than the tests' own."""
    terminal = Terminal(folder, programs)
    if page.parent.name in ("concepts", "reference"):
        write_sample(terminal.folder)

    with ExitStack() as servers:
        servers.callback(terminal.interrupt)
        reader = Reader(terminal, servers)
        for block in blocks_of(page):
            try:
                reader.read(block)
            except Exception as error:
                error.add_note(f"in the example at {block.place}")
                raise
        for file in reader.pipelines:
            shardline.load(file)


class Reader:
    def __init__(self, terminal, servers):
        self.terminal = terminal
        self.servers = servers
        self.replacements = {}
        self.pipelines = []
        self.program = ""

    def read(self, block):
        self._prepare(block.directives)
        text = block.text
        for old, new in self.replacements.items():
            text = text.replace(old, new)
        block = replace(block, text=text)

        if "illustration" in block.directives:
            return
        if block.file:
            self._save(block)
        elif block.language == "yaml":
            self._try_fragment(block)
        elif block.is_run:
            self._run(block)

    def _prepare(self, directives):
        if "interrupt" in directives:
            self.terminal.interrupt()
        if "replace" in directives:
            old, new = directives["replace"].split(" -> ")
            self.replacements[old] = new
        for name in directives.get("with", "").split():
            folder = self.terminal.records / name
            folder.mkdir()
            variables, addresses = self.servers.enter_context(SERVERS[name](folder))
            self.terminal.variables |= variables
            self.replacements |= addresses

    def _save(self, block):
        file = self.terminal.folder / block.file
        file.parent.mkdir(parents=True, exist_ok=True)
        earlier = file.read_text() if block.is_appended else ""
        file.write_text(earlier + block.text)
        if block.language == "yaml" and "label" in YAML().load(file):
            self.pipelines.append(file)

    def _try_fragment(self, block):
        """Put the fragment's sections in place of those of the last pipeline file, and run that."""
        last = self.pipelines[-1] if self.pipelines else None
        settings = YAML().load(last or _FIRST_PIPELINE)
        settings.pop("publish", None)  # Its gates would hold each fragment's model against the one before.
        fragment = YAML().load(block.text)
        if isinstance(fragment.get("source"), dict) and "uri" not in fragment["source"]:
            source = settings["source"]
            fragment["source"] = {**(source if isinstance(source, dict) else {"uri": source}), **fragment["source"]}
        settings.update(fragment)

        file = (last.parent if last else self.terminal.folder) / "fragment.yaml"
        YAML().dump(settings, file)
        if block.is_run:
            until = f"--until {block.directives['until']}" if "until" in block.directives else ""
            self.terminal.run(f"shardline run {file} {until}", _status(block))
        else:
            shardline.load(file)

    def _run(self, block):
        if block.language == "text":
            printed = self.terminal.output
            assert lines_not_printed(block.text, printed) == [], f"the command printed:\n{printed[-4000:]}"
        elif block.language == "python":
            self.program = (self.program if "continues" in block.directives else "") + block.text
            (self.terminal.folder / "example.py").write_text(self.program)
            self.terminal.run("python example.py", _status(block))
        elif "listens" in block.directives:
            port = free_port()
            self.replacements[f":{block.directives['listens']}"] = f":{port}"
            self.terminal.serve(block.text, port)
        elif block.language == "sh":
            # The tests' environment has every extra.
            self.terminal.run(re.sub(r"^pip install .*", "", block.text, flags=re.MULTILINE), _status(block))


def _status(block):
    return int(block.directives.get("status", 0))
