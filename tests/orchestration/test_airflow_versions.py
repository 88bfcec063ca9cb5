"""An Airflow that is too old is named at import, and not mistaken for a missing one."""

import tomllib

import pytest
from support.orchestrators import REPOSITORY

from shardline import InputError
from shardline.orchestration import airflow
from shardline.orchestration.airflow.versions import OLDEST_AIRFLOW, OLDEST_KUBERNETES_PROVIDER

PROVIDER = "apache-airflow-providers-cncf-kubernetes"


@pytest.mark.parametrize(
    ("package", "version", "name", "oldest"),
    [
        ("apache-airflow", "2.11.0", "pipeline_dag", "3.2"),
        ("apache-airflow", "3.1.8+composer", "StepOperator", "3.2"),
        (PROVIDER, "9.0.1", "StepPodOperator", "10.5"),
    ],
)
def test_an_older_version_is_refused(tmp_path, monkeypatch, package, version, name, oldest):
    record = tmp_path / f"{package.replace('-', '_')}-{version}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Name: {package}\nVersion: {version}\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError) as caught:
        getattr(airflow, name)
    assert str(caught.value) == f"Shardline needs {package} {oldest} or later, and this is {version}; upgrade it"


def test_the_extra_asks_for_the_same_versions():
    extras = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert extras["airflow"] == [f"apache-airflow>={OLDEST_AIRFLOW}", f"{PROVIDER}>={OLDEST_KUBERNETES_PROVIDER}"]
