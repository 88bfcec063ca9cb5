"""What Airflow's list of providers says about Shardline."""

from typing import Any

from shardline.version import __version__


def get_provider_info() -> dict[str, Any]:
    modules = [f"{__package__}.process", f"{__package__}.pod"]
    return {
        "package-name": "shardline",
        "name": "Shardline",
        "description": "From a table to a servable model, with one pipeline file.",
        "versions": [__version__],
        "operators": [{"integration-name": "Shardline", "python-modules": modules}],
    }
