"""An MLeap bundle with the features inside, in built-in transformers only, which mleap-runtime checks."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from shardline.export.base import Scorer
from shardline.export.jvm import JvmFormat
from shardline.installation import Extra
from shardline.models.offers import ScalarFormula

if TYPE_CHECKING:
    from shardline.features.plan import Plan


class Mleap(JvmFormat):
    name = "mleap"
    path = "model.mleap.zip"
    extra = Extra("mleap", "jpype")

    def write(self, predictor: ScalarFormula, plan: Plan, path: Path) -> None:
        from shardline.export.formats.mleap import bundle, pipeline
        from shardline.export.formula import Formula

        bundle.write(pipeline.stages_of(Formula.of(predictor, plan)), path)

    def start_reader(self) -> None:
        from shardline.export.formats.mleap import runtime

        runtime.start()

    def load(self, path: Path) -> Scorer:
        from shardline.export.formats.mleap import runtime

        return runtime.load(path)
