"""A rough profile of a model's training rows, from what an export says of them by itself."""

import numpy as np
import pyarrow as pa

from shardline.export.model import Model
from shardline.scoring import background, join_record
from shardline.store import files
from shardline.validation.profile import Column, JoinProfile, Profile, Summary
from shardline.validation.summaries import PartialSummary, kind_of_element


def profile_of(model: Model) -> Profile | None:
    """It has each input's missing values, and for numbers those of the made-up rows. None for the oldest exports."""
    described = model.description
    if not described.columns:
        return None
    rows = described.lineage["ingest"]["rows"]["train"]
    missing_shares = {column.name: column.missing or 0 for column in described.columns}
    has_background = files.exists(files.join(model.uri, background.BACKGROUND))
    made_up = background.summary_of(model) if has_background else {}

    columns = {}
    for input in described.inputs:
        if input.shape:  # The export counts the missing items of lists, and a profile the missing lists.
            continue
        counts = {"rows": rows, "missing": round(missing_shares[input.column] * rows)}
        kind = kind_of_element(input.element)
        summary = Summary(**counts)
        if kind == "number" and input.dtype != "string" and input.name in made_up:
            numbers = pa.chunked_array([made_up[input.name].astype(np.float64)])
            summary = PartialSummary.of(numbers).summary(most_texts=0).model_copy(update=counts)
        columns[input.column] = Column(type=input.element, kind=kind, whole=summary, splits={})

    joins = {}
    for name, join in described.joins.items():
        matches = join.matches
        joins[name] = JoinProfile(
            kind=join_record.settings_of(join).kind,
            columns=list(join.columns),
            whole=matches,
            splits={"train": matches},
        )
    return Profile(rows=rows, columns=columns, joins=joins)
