"""A program written against a release keeps working, so a line of surface.txt is never changed or removed."""

import re
import runpy
from pathlib import Path


def test_the_public_surface_is_the_pinned_one():
    surface = runpy.run_path(str(Path(__file__).with_name("surface.py")))
    pinned, found = set(surface["PINNED"].read_text().splitlines()), surface["lines"]()
    # An argument that has become optional still takes every call that gave it.
    as_if_required = {re.sub(r"^(python [\w.]+\(\w+)=.*\)", r"\1)", line) for line in found}
    assert sorted(pinned - found - as_if_required) == [], "users' programs may rely on these"
    assert sorted(found - pinned) == [], "if these are meant to be public, run `make surface`"
