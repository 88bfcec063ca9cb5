"""A row to try the server with. Its values come from the export's made-up rows, so it shows no real one."""

import math
import statistics
from contextlib import suppress
from typing import Any

from shardline.errors import ShardlineError
from shardline.scoring import background
from shardline.scoring.made_up_rows import is_stand_in
from shardline.serving.rows import RowScorer
from shardline.store import files
from shardline.tensors.backends.arrow import Array

# Text and times are left missing, since a pipeline file may prescribe how they are spelled.
_PLACEHOLDERS = {"int": 1, "float": 1.5, "bool": True}


def example_row(scorer: RowScorer) -> dict[str, Any]:
    """A typical value for each column that the model takes as it is sent, and a placeholder for the others."""
    made_up = _made_up_columns(scorer)
    row: dict[str, Any] = {}
    for column in scorer.columns:
        if column.shape:
            row[column.name] = None
            continue
        typical = _typical(made_up[column.name], column.kind) if column.name in made_up else None
        row[column.name] = _PLACEHOLDERS.get(column.kind or "") if typical is None else typical
    return row


def _made_up_columns(scorer: RowScorer) -> dict[str, Array]:
    """The stored background by column, without what `derive` computes. The train split is never read for it."""
    model = scorer.model
    with suppress(ShardlineError, OSError):  # Serving does not need the file.
        if files.exists(files.join(model.uri, background.BACKGROUND)):
            tensors = background.summary_of(model)
            inputs = [input for input in model.description.inputs if input.column not in scorer.derivations.expressions]
            return {input.column: tensors[input.name] for input in inputs}
    return {}


def _typical(values: Array, kind: str | None) -> str | float | None:
    """The commonest category or the middle number. None for any other kind, and if there is no value to show."""
    if values.dtype == object:
        categories = [text for text in values.tolist() if text and not is_stand_in(text)]
        if not categories or kind not in ("string", "int", "float"):
            return None
        commonest: str = statistics.mode(categories)
        return int(commonest) if kind == "int" and commonest.isdecimal() else commonest

    numbers = [number for number in values.tolist() if math.isfinite(number)]
    if not numbers or kind not in ("int", "float"):
        return None
    middle: float = statistics.median_low(numbers)
    return round(middle) if kind == "int" else float(f"{middle:.4g}")
