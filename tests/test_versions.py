"""The pinned lists agree with pyproject.toml, so that `make test-lowest` tests what it allows."""

import runpy
from pathlib import Path

from packaging.version import Version

REQUIREMENTS = Path(__file__).parents[1] / "requirements"


def pins(*names):
    lines = [line for name in names for line in (REQUIREMENTS / name).read_text().splitlines()]
    return dict(line.split("==") for line in lines)


def test_the_lowest_list_pins_every_lower_bound():
    bounds = runpy.run_path(str(REQUIREMENTS / "lower_bounds.py"))["lower_bounds"]()
    lowest = pins("lowest.txt", "torch-lowest.txt")
    differing = [name for name, bound in bounds.items() if Version(lowest[name]) != Version(bound)]
    assert differing == [], "run `make lock`"
