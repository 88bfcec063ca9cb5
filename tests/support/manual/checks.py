"""What can be checked of an example without running it."""

import ast
import json
import re
import shlex
import subprocess
import tomllib

import typer

from shardline.cli.commands import app
from support.manual.pages import DIRECTIVES, REPOSITORY

EXTRAS = set(tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["optional-dependencies"])

_RUN_LANGUAGES = {"json", "python", "sh", "text", "toml", "yaml"}
_END_OF_COMMAND = {"&", "&&", "|", "||", ">", "<", ";"}


def check(block):
    assert block.directives.keys() <= DIRECTIVES, "an unknown comment stands above the block"
    if block.is_run and not block.file:
        assert block.language in _RUN_LANGUAGES, "say what the block needs, or which test runs it"
    if "tested" in block.directives:
        assert (REPOSITORY / block.directives["tested"]).is_file()

    if block.language == "sh":
        _check_shell(block.text)
    elif block.language == "python":
        _check_imports(block.text)
    elif block.language == "json":
        json.loads(block.text)
    elif block.language == "toml":
        tomllib.loads(block.text)


def _check_shell(script):
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    for line in script.replace("\\\n", " ").splitlines():
        if line.startswith("shardline "):
            _check_command(shlex.split(line, comments=True)[1:])
        elif line.startswith("make "):
            assert shlex.split(line, comments=True)[1] in _make_targets(), line
        elif line.startswith("pip install "):
            for extras in re.findall(r"(?:\.|shardline|skinny|whl)\[(.+?)\]", line):
                assert set(extras.split(",")) <= EXTRAS, line


def _check_command(words):
    """The command and its flags exist, and it has its arguments."""
    for place, word in enumerate(words):
        if word in _END_OF_COMMAND:
            words = words[:place]
            break
    name, *arguments = words
    if not name.startswith("--") and "--help" not in arguments:
        typer.main.get_command(app).commands[name].make_context(name, arguments)


def _check_imports(program):
    imports = [node for node in ast.parse(program).body if isinstance(node, ast.Import | ast.ImportFrom)]
    for node in imports:
        if "shardline" in ast.unparse(node):
            exec(ast.unparse(node), {})


def _make_targets():
    files = [REPOSITORY / "Makefile", *REPOSITORY.glob("make/*.mk")]
    return {target for file in files for target in re.findall(r"^([\w-]+):", file.read_text(), re.MULTILINE)}
