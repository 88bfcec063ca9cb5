"""Prints each dependency of pyproject.toml, its extras' too, pinned to its lower bound. Run by `make lock`."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PYPROJECT = Path(__file__).parents[1] / "pyproject.toml"


def lower_bounds() -> dict[str, str]:
    project = tomllib.loads(PYPROJECT.read_text())["project"]
    requirements = list(project["dependencies"])
    for extra in project["optional-dependencies"].values():
        requirements += extra

    bounds = {}
    for requirement in map(Requirement, requirements):
        versions = [clause.version for clause in requirement.specifier if clause.operator == ">="]
        if not versions:
            raise ValueError(f"{requirement} has no lower bound")
        bounds[canonicalize_name(requirement.name)] = versions[0]
    return bounds


if __name__ == "__main__":
    for name, version in lower_bounds().items():
        print(f"{name}=={version}")
