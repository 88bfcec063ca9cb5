"""`POST /predict`: rows as the source spells them, and a prediction for each."""

from collections.abc import Mapping
from typing import Any

import msgspec

from shardline.serving import json_bodies
from shardline.serving.answers import Answer
from shardline.serving.following import Served
from shardline.serving.json_bodies import Cell
from shardline.serving.refusals import RequestError, check_row_count

_FORM = '{"rows": [{"COLUMN": VALUE, ...}, ...]}'


class _Request(msgspec.Struct, forbid_unknown_fields=True):
    rows: list[dict[str, Cell]]


def answer(served: Served, body: bytes, headers: Mapping[str, str], most_rows: int) -> Answer:
    rows = json_bodies.decode(body, _Request, _blame_cell, _FORM).rows
    check_row_count(len(rows), most_rows)
    scored = served.scorer.score(rows)
    return Answer(msgspec.json.encode({"predictions": scored.predictions}), scored, len(rows), lambda: rows)


def _blame_cell(document: Any) -> None:
    rows = document.get("rows") if isinstance(document, dict) else None
    if not isinstance(rows, list):
        return
    for index, row in enumerate(rows):
        if not isinstance(row, dict):
            raise RequestError.at(f"it is not an object; send {_FORM}", index, None)
        for column, cell in row.items():
            for _, problem in [*json_bodies.faults(column), *json_bodies.faults(cell)]:
                raise RequestError.at(problem, index, column)
