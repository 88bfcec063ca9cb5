"""Gross faults for the gates benchmark. Each strikes columns chosen at random, and gives None if a job has none."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from gates_tables import Job
from numpy.random import Generator

Fault = Callable[[pd.DataFrame, Job, Generator], pd.DataFrame | None]


def _changed(table: pd.DataFrame, name: str, values: object, what: str) -> pd.DataFrame:
    changed = table.assign(**{name: values})
    changed.attrs["fault"] = f"{name}: {what}"
    return changed


def another_unit(table: pd.DataFrame, job: Job, random: Generator) -> pd.DataFrame:
    name = random.choice(job.measures)
    factor = random.choice([100, 1000, 60, 12, 3.28, 0.01, 0.001])
    return _changed(table, name, table[name] * factor, f"times {factor}")


def another_unit_in_some_rows(table: pd.DataFrame, job: Job, random: Generator) -> pd.DataFrame:
    name = random.choice(job.measures)
    share = random.uniform(0.1, 0.5)
    factors = np.where(random.random(len(table)) < share, random.choice([100, 1000]), 1)
    return _changed(table, name, table[name] * factors, f"times {factors.max()} in {share:.0%}")


def _swapped(table: pd.DataFrame, one: str, other: str) -> pd.DataFrame:
    return _changed(table.assign(**{other: table[one]}), one, table[other], f"swapped with {other}")


def swapped_columns(table: pd.DataFrame, job: Job, random: Generator) -> pd.DataFrame:
    names = job.categories if len(job.categories) > 1 and random.random() < 0.4 else job.measures
    return _swapped(table, *random.choice(names, 2, replace=False))


def swapped_twins(table: pd.DataFrame, job: Job, random: Generator) -> pd.DataFrame | None:
    return _swapped(table, *job.twins) if job.twins else None


def all_recoded(table: pd.DataFrame, job: Job, random: Generator) -> pd.DataFrame:
    name = random.choice(job.categories)
    values = table[name]
    codes = pd.Series(pd.factorize(values)[0] + 50_000).astype(str).where(values.notna())
    recoded = random.choice(3)
    return _changed(table, name, [values.str.swapcase(), "v2:" + values, "item " + codes][recoded], f"way {recoded}")


def one_recoded(table: pd.DataFrame, job: Job, random: Generator) -> pd.DataFrame | None:
    name = random.choice(job.categories)
    shares = table[name].value_counts(normalize=True)
    if shares.max() < 0.08:
        return None
    value = random.choice(shares.index[shares >= 0.08])
    return _changed(table, name, table[name].replace(value, "type B"), f"{value} renamed")


def truncated(table: pd.DataFrame, job: Job, random: Generator) -> pd.DataFrame | None:
    name = random.choice(job.categories)
    length = max(1, int(table[name].str.len().median() * random.uniform(0.5, 0.9)))
    return _changed(table, name, table[name].str[:length], f"cut to {length}")


def nulls(table: pd.DataFrame, job: Job, random: Generator) -> pd.DataFrame:
    name = random.choice([*job.measures, *job.categories])
    share = random.choice([0.2, 0.3, 0.5, 1])
    return _changed(table, name, table[name].mask(random.random(len(table)) < share), f"{share:.0%} null")


def nulls_as_values(table: pd.DataFrame, job: Job, random: Generator) -> pd.DataFrame:
    name = random.choice([*job.measures, *job.categories])
    value = random.choice([0, -1, -999]) if name in job.measures else "undefined"
    share = random.uniform(0.15, 0.6)
    return _changed(table, name, table[name].mask(random.random(len(table)) < share, value), f"{share:.0%} {value}")


def duplicated(table: pd.DataFrame, job: Job, random: Generator) -> pd.DataFrame:
    copies = table.sample(frac=random.choice([0.2, 0.5, 1]), random_state=random)
    return pd.concat([table, copies], ignore_index=True)


def duplicated_with_a_difference(table: pd.DataFrame, job: Job, random: Generator) -> pd.DataFrame | None:
    """Loaded again under new identifiers, or matched twice by a join."""
    if job.identifier is None:
        return None
    copies = table.sample(frac=random.choice([0.5, 1]), random_state=random)
    identifiers = copies[job.identifier]
    if random.integers(2):
        copies["channel"] = random.permutation(copies["channel"])
    elif identifiers.dtype.kind == "i":
        copies[job.identifier] = identifiers + np.ptp(table[job.identifier]) + 1
    else:
        copies[job.identifier] = identifiers.str.replace("-0", "-1")
    return pd.concat([table, copies], ignore_index=True)


def cut_short(table: pd.DataFrame, job: Job, random: Generator) -> pd.DataFrame:
    return table[: int(len(table) * random.uniform(0.1, 0.6))]


def segment_missing(table: pd.DataFrame, job: Job, random: Generator) -> pd.DataFrame | None:
    name = random.choice(job.categories)
    shares = table[name].value_counts(normalize=True)
    segments = shares.index[shares.between(0.1, 0.7)]
    return table[table[name] != random.choice(segments)] if len(segments) else None


def labels_shuffled(table: pd.DataFrame, job: Job, random: Generator) -> pd.DataFrame:
    return _changed(table, job.label, table[job.label].array[random.permutation(len(table))], "shuffled")


def half_of_labels_shuffled(table: pd.DataFrame, job: Job, random: Generator) -> pd.DataFrame:
    rows = np.arange(len(table))
    half = random.choice(rows, len(rows) // 2, replace=False)
    rows[half] = random.permutation(half)
    return _changed(table, job.label, table[job.label].array[rows], "half shuffled")


FAULTS: dict[str, list[Fault]] = {
    "units": [another_unit, another_unit_in_some_rows],
    "swapped columns": [swapped_columns, swapped_twins],
    "recoded categories": [all_recoded, one_recoded],
    "truncated categories": [truncated],
    "nulls": [nulls, nulls_as_values],
    "duplicated rows": [duplicated, duplicated_with_a_difference],
    "missing rows": [cut_short, segment_missing],
    "shuffled labels": [labels_shuffled, half_of_labels_shuffled],
}


def struck(kind: str, table: pd.DataFrame, job: Job, random: Generator) -> tuple[pd.DataFrame, str]:
    """The table with a fault of this kind, and what the fault is."""
    while True:
        fault = FAULTS[kind][random.integers(len(FAULTS[kind]))]
        faulty = fault(table, job, random)
        if faulty is not None and not faulty.equals(table):
            return faulty, f"{fault.__name__} {faulty.attrs.get('fault', '')}".strip()
