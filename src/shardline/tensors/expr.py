"""The primitives in which every op is written. A back end implements these and nothing else.

Values are float64, int64, bool or string, with the batch as first dimension. Arithmetic is in float64 only,
where NaN stands for missing; in text, "" does.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from shardline.lazy import np, pa

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from shardline.tensors.words import Cut

LARGEST = 1e300
"""Numbers of this magnitude or more, infinities among them, count as missing."""

Operand: TypeAlias = "Expr | float"


@dataclass(frozen=True, eq=False)
class Expr:
    """A call of one primitive. `+`, `-`, `*`, `/`, `<`, `>` and `abs` build further calls."""

    primitive: str
    args: tuple[Expr, ...] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict)
    """The primitive's arguments that are the same for every row."""

    def __add__(self, other: Operand) -> Expr:
        return _call("add", self, other)

    def __sub__(self, other: Operand) -> Expr:
        return _call("subtract", self, other)

    def __mul__(self, other: Operand) -> Expr:
        return _call("multiply", self, other)

    def __truediv__(self, other: Operand) -> Expr:
        return _call("divide", self, other)

    def __lt__(self, other: Operand) -> Expr:
        return _call("less", self, other)

    def __gt__(self, other: Operand) -> Expr:
        return _call("less", other, self)

    def __radd__(self, other: Operand) -> Expr:
        return _call("add", other, self)

    def __rsub__(self, other: Operand) -> Expr:
        return _call("subtract", other, self)

    def __rmul__(self, other: Operand) -> Expr:
        return _call("multiply", other, self)

    def __rtruediv__(self, other: Operand) -> Expr:
        return _call("divide", other, self)

    def __neg__(self) -> Expr:
        return self * -1

    def __abs__(self) -> Expr:
        return _call("absolute", self)


def _call(primitive: str, *operands: Operand, **attrs: Any) -> Expr:
    args = tuple(operand if isinstance(operand, Expr) else constant(operand) for operand in operands)
    return Expr(primitive, args, attrs)


def feed(name: str) -> Expr:
    """A tensor that comes from outside, such as a raw column."""
    return _call("feed", name=name)


def constant(value: float) -> Expr:
    return _call("constant", value=float(value))


def constants(values: ArrayLike) -> Expr:
    """A number for each column of the matrix that it is combined with."""
    return _call("constant", value=np.asarray(values, np.float64))


def equal(x: Operand, y: Operand) -> Expr:
    return _call("equal", x, y)


def where(condition: Expr, then: Operand, otherwise: Operand) -> Expr:
    """Choose between two numbers."""
    return _call("where", condition, then, otherwise)


def is_nan(x: Expr) -> Expr:
    return _call("is_nan", x)


def fill_nan(x: Expr, value: float) -> Expr:
    return where(is_nan(x), value, x)


def finite_or_nan(x: Expr) -> Expr:
    """Make infinities missing, and numbers that are near enough to overflow into them."""
    return where(abs(x) < LARGEST, x, math.nan)


def clip(x: Expr, low: Operand, high: Operand) -> Expr:
    """Hold numbers within bounds. NaN stays NaN."""
    return _call("clip", x, low, high)


def floor(x: Expr) -> Expr:
    return _call("floor", x)


def floor_divide(whole: Expr, divisor: float) -> Expr:
    """`whole // divisor`, for whole numbers."""
    # Optimizers turn a division into a multiplication, which is off in the last bit. The half absorbs that.
    return floor((whole + 0.5) / divisor)


def remainder(whole: Expr, divisor: float) -> Expr:
    """`whole % divisor`, for whole numbers."""
    return whole - floor_divide(whole, divisor) * divisor


def log1p(x: Expr) -> Expr:
    return _call("log1p", x)


def sin(x: Expr) -> Expr:
    return _call("sin", x)


def exp(x: Expr) -> Expr:
    return _call("exp", x)


def sqrt(x: Expr) -> Expr:
    return _call("sqrt", x)


def maximum(x: Operand, y: Operand) -> Expr:
    """The larger of two numbers. No NaN allowed."""
    return _call("maximum", x, y)


def cast(x: Expr, to: str) -> Expr:
    """Convert between bool, int64, float32 and float64."""
    return _call("cast", x, to=to)


def to_float32(x: Expr) -> Expr:
    """Round to float32. A number beyond its range becomes its largest or smallest, not an infinity."""
    largest = float(np.finfo(np.float32).max)
    return cast(clip(x, -largest, largest), "float32")


def parse_number(text: Expr) -> Expr:
    """The number that a text spells, and NaN for an empty one."""
    return _call("parse_number", fill_text(text, "nan"))


def fill_text(text: Expr, value: str) -> Expr:
    """Replace empty texts."""
    return _call("fill_text", text, value=value)


def split_words(text: Expr, cuts: Sequence[Cut], length: int) -> Expr:
    """Texts of shape [batch] as words of shape [batch, length], padded with "". `tensors.words` gives the rules."""
    return _call("split_words", text, cuts=tuple(cuts), length=length)


def lookup(x: Expr, keys: pa.Array, ids: ArrayLike, default: int) -> Expr:
    """`ids[i]` where x is `keys[i]`, else `default`. The keys are distinct strings or int64, at least one."""
    return _call("lookup", x, keys=keys, ids=np.asarray(ids, np.int64), default=default)


def hash_bucket(text: Expr, buckets: int) -> Expr:
    """FarmHash of the text, modulo `buckets`. The only primitive that ONNX lacks."""
    return _call("hash_bucket", text, buckets=buckets)


def search_sorted(x: Expr, edges: ArrayLike) -> Expr:
    """How many of the ascending edges, of which there is at least one, are at or below x. No NaN allowed."""
    return _call("search_sorted", x, edges=np.asarray(edges, np.float64))


def gather(table: ArrayLike, ids: Expr) -> Expr:
    """`table[ids]`, for a table of float64."""
    return _call("gather", ids, table=np.asarray(table, np.float64))


def sum_rows(table: ArrayLike, ids: Expr) -> Expr:
    """`table[ids].sum(axis=1)` in float64, for a float32 matrix and ids of shape [batch, n].

    The id 0 is padding, and costs nothing. Its row must hold zeros.
    """
    return _call("sum_rows", ids, table=np.asarray(table, np.float32))


def interpolate(x: Expr, knots: Sequence[float], heights: Sequence[float]) -> Expr:
    """Linear between the ascending knots, and constant beyond them. NaN stays NaN."""
    inside = clip(x, knots[0], knots[-1])
    segment = search_sorted(fill_nan(inside, knots[0]), [*knots[1:], math.inf])
    widths = np.append(np.diff(knots), 1)
    rises = np.append(np.diff(heights), 0)
    along = (inside - gather(knots, segment)) / gather(widths, segment)
    return gather(heights, segment) + along * gather(rises, segment)


def affine(x: Expr, weights: ArrayLike, bias: ArrayLike) -> Expr:
    """`x @ weights + bias`, for x of shape [batch, n], weights of [n, m] and a bias of [m]."""
    return _call("affine", x, weights=np.asarray(weights, np.float64), bias=np.asarray(bias, np.float64))


def stack(columns: Sequence[Expr]) -> Expr:
    """Put numbers side by side, along a new last dimension."""
    return _call("stack", *columns)


def concatenate(parts: Sequence[Expr]) -> Expr:
    """Join numbers along their last dimension."""
    return _call("concatenate", *parts)


def take_columns(x: Expr, places: int | Sequence[int]) -> Expr:
    """`x[:, places]`, for places of 0 or more. A single place leaves that dimension out."""
    return _call("take_columns", x, places=np.asarray(places, np.int64))


def one_hot(ids: Expr, size: int, skip: int | None = None) -> Expr:
    """float64 of shape [batch, size]. Ids of shape [batch, n] come with `skip`, their padding."""
    return _call("one_hot", ids, size=size, skip=skip)


def run_module(module: Any, args: Sequence[Expr]) -> Expr:
    """All the outputs of a `features.module.Module`, from its columns in order. Only `output` takes this."""
    return _call("run_module", *args, module=module)


def output(outputs: Expr, index: int) -> Expr:
    """One of the results of a primitive that has several, such as `run_module`."""
    return _call("output", outputs, index=index)


def ordered(outputs: Iterable[Expr]) -> list[Expr]:
    """Everything that the outputs need, each once, and after its arguments."""
    seen: dict[Expr, None] = {}

    def visit(expr: Expr) -> None:
        if expr not in seen:
            for arg in expr.args:
                visit(arg)
            seen[expr] = None

    for wanted in outputs:
        visit(wanted)
    return list(seen)


def feed_names(outputs: Iterable[Expr]) -> list[str]:
    """The feeds that the outputs need."""
    return [expr.attrs["name"] for expr in ordered(outputs) if expr.primitive == "feed"]


def hashes_text(outputs: Iterable[Expr]) -> bool:
    """Whether the outputs need `hash_bucket`, and so cannot go into ONNX."""
    return any(expr.primitive == "hash_bucket" for expr in ordered(outputs))


def evaluate(outputs: Sequence[Expr], backend: Any, feeds: Callable[[str], Any]) -> Iterator[Any]:
    """Run the outputs in turn on a back end, which has a function or method for each primitive.

    A value is let go after its last use, so memory holds little more than one feature's steps.
    """
    order = ordered(outputs)
    uses_left = Counter(arg for expr in order for arg in expr.args)
    uses_left.update(outputs)
    values: dict[Expr, Any] = {}

    def use(expr: Expr) -> Any:
        uses_left[expr] -= 1
        return values[expr] if uses_left[expr] else values.pop(expr)

    def compute(expr: Expr) -> Any:
        if expr.primitive == "feed":
            return feeds(expr.attrs["name"])
        return getattr(backend, expr.primitive)(*map(use, expr.args), **expr.attrs)

    steps = iter(order)
    for wanted in outputs:
        while wanted not in values:
            expr = next(steps)
            with np.errstate(all="ignore"):  # Missing values are NaN, so invalid operations are routine.
                values[expr] = compute(expr)
        yield use(wanted)
