"""The benchmarks are too slow for CI, so this at least notices a name of ours that they import and that has moved."""

import ast
from pathlib import Path
from pkgutil import resolve_name

import pytest

SCRIPTS = sorted(Path(__file__).parents[1].glob("benchmarks/*.py"))


def imported_from_shardline(script):
    for node in ast.walk(ast.parse(script.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("shardline"):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("name", sorted({name for script in SCRIPTS for name in imported_from_shardline(script)}))
def test_what_a_benchmark_imports_exists(name):
    assert resolve_name(name) is not None
