"""A PMML 4.4 document with the features inside, which JPMML-Evaluator checks.

That reader is under the AGPL. It is an optional package that the check calls, and nothing of it goes into the file.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from shardline.errors import SettingError
from shardline.export.base import Scorer
from shardline.export.jvm import JvmFormat
from shardline.installation import Extra
from shardline.models.offers import ScalarFormula

if TYPE_CHECKING:
    from shardline.features.plan import Plan

NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
"""The characters that XML 1.0 cannot hold, even escaped."""


class Pmml(JvmFormat):
    name = "pmml"
    path = "model.pmml"
    extra = Extra("pmml", "jpmml_evaluator")

    def check_plan(self, plan: Plan) -> None:
        super().check_plan(plan)
        texts_by_column = {column: texts.to_pylist() for column, texts in plan.known_texts().items()}
        texts_by_column[plan.label.column] = plan.label.classes
        for column, texts in texts_by_column.items():
            for text in texts:
                if NOT_IN_XML.search(text):
                    problem = f"column {column!r} has the value {text!r}, with a character that XML cannot hold"
                    raise SettingError(("export",), f"{problem}; clean it with `source.derive`, or leave out pmml")

    def write(self, predictor: ScalarFormula, plan: Plan, path: Path) -> None:
        from shardline.export.formats.pmml import document
        from shardline.export.formula import Formula

        document.write(Formula.of(predictor, plan), plan.label.classes, path)

    def start_reader(self) -> None:
        from shardline.export.formats.pmml import runtime

        runtime.start()

    def load(self, path: Path) -> Scorer:
        from shardline.export.formats.pmml import runtime

        return runtime.load(path)
