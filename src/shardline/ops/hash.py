"""`hash`: categories as ids, with no vocabulary."""

from typing import Annotated

from pydantic import Field

from shardline.ops.base import Arguments, Op, State, Value
from shardline.tensors import expr


class Hash(Op):
    """FarmHash of the text, modulo `buckets`. Missing values get the id `buckets`. Not in ONNX."""

    name = "hash"
    short = "buckets"
    takes = ("text",)
    gives = "id"
    categorical = True

    buckets: Annotated[int, Field(ge=1, le=2**24)]
    """How many ids the values share."""

    def apply(self, state: State, args: Arguments) -> Value:
        x = args.value
        hashed = expr.cast(expr.hash_bucket(x.expr, self.buckets), "float64")
        ids = expr.cast(expr.where(x.is_missing(), self.buckets, hashed), "int64")
        return x.ids(ids, size=self.buckets + 1, missing=self.buckets)
