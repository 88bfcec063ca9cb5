"""The table on which the suites for model families and export formats train, and what else the two share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

LABELS = {"binary": "late", "multiclass": "grade", "regression": "cost"}
"""The label column of each task."""


def parcels(rows: int = 1000, seed: int = 0, carriers: Sequence[str] = ("air", "rail", "road", "sea")) -> pa.Table:
    """A number, a category, a list and a tensor each explain a quarter of every label."""
    random = np.random.default_rng(seed)
    mass = random.normal(size=rows)
    carrier = random.choice(carriers, rows)
    fragile = random.random(rows) < 0.5
    size = random.normal(size=(rows, 2))
    score = mass + np.where(np.isin(carrier, ["rail", "sea"]), 1, -1) + np.where(fragile, 1, -1) + size[:, 1]
    score += random.normal(0, 0.1, rows)

    marks = [["up"] * (row % 3) for row in range(rows)]
    for row in np.flatnonzero(fragile):
        marks[row].append("fragile")
    return pa.table(
        {
            "mass in kg": pa.array(40 + 9 * mass, mask=random.random(rows) < 0.01),
            "carrier": carrier,
            "marks": marks,
            "size": pa.array(size.tolist(), pa.list_(pa.float32(), 2)),
            "late": np.where(score > 0.5, "yes", "no"),
            "grade": np.array(["low", "mid", "high"])[np.searchsorted([-1, 1], score)],
            "cost": 50_000 + 30 * score,
        }
    )


def pipeline(folder: Path, task: str = "binary", table: pa.Table | None = None, **sections: Any) -> dict[str, Any]:
    """A pipeline file's content. The table is written too, unless the folder has one and none is given."""
    source = folder / "parcels.parquet"
    if table is not None or not source.exists():
        pq.write_table(parcels() if table is None else table, source)
    return {
        "name": "parcels",
        "root": str(folder / "root"),
        "source": str(source),
        "label": LABELS[task],
        "features": {"exclude": [label for label in LABELS.values() if label != LABELS[task]]},
        **sections,
    }


class OnParcels:
    """The base of a suite whose tests take a `task`, and run once for each of `tasks`."""

    tasks: ClassVar[Sequence[Any]] = tuple(LABELS)
    """Those to try. Each is a name, or a `pytest.param` of one."""

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "task" in metafunc.fixturenames:
            metafunc.parametrize("task", self.tasks, scope="class")

    @pytest.fixture(scope="class")
    @classmethod
    def folder(cls, tmp_path_factory: pytest.TempPathFactory) -> Path:
        """For the table and the artifacts, which the tests share through the cache."""
        return tmp_path_factory.mktemp("parcels")

    @pytest.fixture(scope="class")
    @classmethod
    def call(cls) -> Callable[..., Any]:
        """Calls a function that may load a model library. Override it to keep that out of pytest's process."""
        return lambda function, *args: function(*args)
