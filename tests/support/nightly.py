"""A nightly job on made-up customers."""

from dataclasses import dataclass
from pathlib import Path

import pytest

import shardline
from support.data import FAST, churn_pipeline, customers, replaced, write_csv

HOSTILE = "<script>document.title='run'</script>"


def tonight(seed, rows=3000):
    table = customers(rows, seed)
    return replaced(table, "plan", [HOSTILE if plan == "pro" else plan for plan in table["plan"].to_pylist()])


@dataclass
class Job:
    """A nightly job in a folder of its own."""

    folder: Path

    @property
    def file(self):
        return self.folder / "pipeline.yaml"

    @property
    def models(self):
        return self.folder / "models/churn"

    def run(self, table=None, until=None, **settings):
        if table is not None:
            write_csv(table, self.folder / "customers.csv")
        return shardline.run(self.file, until=until, set={key.replace("__", "."): v for key, v in settings.items()})

    def refusal(self, table=None, **settings):
        with pytest.raises(shardline.GateError) as caught:
            self.run(table, **settings)
        return caught.value

    def numbers(self):
        return sorted(int(path.name) for path in self.models.glob("[0-9]*"))


def new_job(folder, **settings):
    churn_pipeline(folder, **{**FAST, "publish": {"uri": "models"}, "split": {"key": "customer_id"}, **settings})
    return Job(folder)
