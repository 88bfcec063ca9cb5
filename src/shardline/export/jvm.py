"""What the formats share that hold a `Formula`, and whose readers run on a JVM."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from shardline.errors import InputError, SettingError
from shardline.export.base import ExportFormat, Tensors
from shardline.models.offers import ScalarFormula
from shardline.spec.demands import Demand

if TYPE_CHECKING:
    from shardline.features.plan import Plan

# A check is over before the optimising compiler has paid for itself. These halve its CPU time.
_OPTIONS_FOR_A_SHORT_RUN = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")


class JvmFormat(ExportFormat):
    """A process can start one JVM, with one class path. So each check of these formats has a process of its own."""

    needs = ScalarFormula
    takes_raw_rows = True
    suits_scoring = False
    fails = frozenset({Demand.SEVERAL_TARGETS})
    refused_ops: ClassVar[Mapping[str, str]] = {
        "hash": "it has no FarmHash, so take `{vocabulary: {top_k: N}}` for that column",
        "text": "it cannot cut text into words as training did",
    }

    @abstractmethod
    def start_reader(self) -> None:
        """Start the JVM with the reader's classes. Raise an InputError if either is missing."""

    def check_installed(self) -> None:
        from shardline.compute import process

        super().check_installed()
        process.call(_start_reader, self)

    def check_plan(self, plan: Plan) -> None:
        from shardline.tensors import expr, scalars

        remedy = f"take `{self.name}` out of `export`"
        if plan.module:
            problem = f"cannot go into {self.name}; declare the features under `features.columns`, or {remedy}"
            raise SettingError(("features", "module"), problem)
        for node, value in zip(plan.nodes, plan.serving.values, strict=True):
            for step in expr.ordered([value.expr]):
                if step.primitive in scalars.LACKING:
                    problem = f"{self.name} cannot {scalars.LACKING[step.primitive]}; use another op, or {remedy}"
                    raise SettingError(node.key, problem)


def _start_reader(format: JvmFormat) -> None:
    format.start_reader()


def start_jvm(format: str, class_path: list[str] | None = None) -> None:
    """Start it, unless it runs. The class path is by default that of CLASSPATH."""
    import jpype

    if jpype.isJVMStarted():
        return
    try:
        jpype.startJVM(*_OPTIONS_FOR_A_SHORT_RUN, classpath=class_path, convertStrings=True)
    except (jpype.JVMNotFoundException, jpype.JVMNotSupportedException, OSError, RuntimeError) as error:
        remedy = "install it (apt install default-jre-headless), or set JAVA_HOME"
        raise InputError(f"`export: {format}` needs Java 11 or later: {remedy} ({error})") from None


def columns_of(tensors: Tensors) -> dict[str, list[Any]]:
    """Raw rows as a caller on the JVM has them, with a column for each cell of an input.

    A caller may spell a missing value as null, or as NaN and "". So that a check tries both, every other row has None.
    """
    import numpy as np

    from shardline.export.formula import cell_names

    columns: dict[str, list[Any]] = {}
    for name, values in tensors.items():
        is_null = values == "" if values.dtype == object else np.isnan(values)
        is_null[1::2] = False
        cells = np.where(is_null, np.array(None), values).reshape(len(values), -1)
        columns |= dict(zip(cell_names(name, values.shape[1:]), cells.T.tolist(), strict=True))
    return columns
