"""The oldest Airflow and Kubernetes provider that work.

Shardline is added to an Airflow that is there already, without the extra that names it, so no installer checks these.
"""

import re
from importlib import metadata

from shardline.errors import InputError

OLDEST_AIRFLOW = "3.2"
OLDEST_KUBERNETES_PROVIDER = "10.5"


def check_airflow() -> None:
    _refuse_older("apache-airflow", OLDEST_AIRFLOW)


def check_kubernetes_provider() -> None:
    _refuse_older("apache-airflow-providers-cncf-kubernetes", OLDEST_KUBERNETES_PROVIDER)


def _refuse_older(package: str, oldest: str) -> None:
    """Raise if an older version is installed. A package that is missing is left to the import, which names it."""
    try:
        installed = metadata.version(package)
    except metadata.PackageNotFoundError:
        return
    if _major_and_minor(installed) < _major_and_minor(oldest):
        raise InputError(f"Shardline needs {package} {oldest} or later, and this is {installed}; upgrade it")


def _major_and_minor(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]
