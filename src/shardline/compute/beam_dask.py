"""A transform that DaskRunner lacks. Its table of translations is undocumented, and tests/long/test_dask.py uses it."""

from typing import Any

import apache_beam
from apache_beam.runners.dask.transform_evaluator import TRANSLATIONS, DaskBagOp


class InOnePartition(apache_beam.PTransform):
    """The same elements, on one worker.

    Dask groups n partitions by key in up to n * n tasks, even if all elements have one key. After this it takes a few.
    """

    def expand(self, elements: Any) -> Any:
        return apache_beam.pvalue.PCollection.from_(elements)


class _Repartition(DaskBagOp):
    def apply(self, input_bag: Any, side_inputs: Any = None) -> Any:
        return input_bag.repartition(npartitions=1)


TRANSLATIONS[InOnePartition] = _Repartition
