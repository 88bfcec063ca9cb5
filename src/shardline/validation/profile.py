"""`profile.json`: what is known of each column, small enough to keep beside a published model."""

from operator import not_
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from shardline.store.details import Matches
from shardline.store.documents import read_document
from shardline.store.file_names import PROFILE

LONGEST_TEXT = 200
"""A profile keeps no more of a value than this many characters."""

Kind = Literal["number", "time", "text", "other"]


class Bin(NamedTuple):
    """A group of neighbouring numbers."""

    low: float
    high: float
    rows: int


class Summary(BaseModel):
    """Of one column in some rows. For a list or a tensor, all but `rows` and `missing` are of its items."""

    rows: int
    missing: int
    mean: float | None = None
    std: float | None = None
    min: float | None = None
    median: float | None = None
    max: float | None = None
    bins: list[Bin] = []
    """The finite numbers in ascending groups of about 1% each."""
    top: list[tuple[str, int]] = []
    """The most frequent texts, with their counts."""
    others: int = 0
    """How many values are not in `top`."""

    @property
    def missing_share(self) -> float:
        return self.missing / self.rows if self.rows else 0

    @property
    def present(self) -> int:
        """How many rows have a value."""
        return self.rows - self.missing

    @property
    def values(self) -> int:
        """How many numbers or texts it describes."""
        return sum(bin.rows for bin in self.bins) + sum(count for _, count in self.top) + self.others

    @property
    def items_per_row(self) -> float:
        """The mean length of the lists, of which there must be one."""
        return self.values / (self.rows - self.missing)

    @property
    def most_rows_of_unlisted(self) -> int:
        """The largest count that a text can have which is not in `top`."""
        _, least_listed = self.top[-1]
        return min(least_listed, self.others)

    @property
    def has_whole_bins(self) -> bool:
        """Whether every bin begins and ends at an integer."""
        return all(bin.low.is_integer() and bin.high.is_integer() for bin in self.bins)

    @property
    def span(self) -> tuple[float, float]:
        """The lowest and the highest number of the bins."""
        return self.bins[0].low, self.bins[-1].high


class Repeats(BaseModel):
    """How often the values of a random sample repeat."""

    values: int
    distinct: int
    once: int
    """How many values occur exactly once."""
    twice: int


class Correlation(BaseModel):
    """Between a column and the label. Each is taken by its ranks, or by whether it has one given value."""

    value: str | None
    label_value: str | None
    coefficient: float


class Sample(BaseModel):
    """What is known of a column from rows of the train split that were drawn at random."""

    repeats: Repeats
    unique: bool
    """Whether it is of texts or integers that all but never repeat."""
    ordered: bool
    """Whether its values rise, or fall, with the rows of the source."""
    hashes: str = ""
    """Of each text or integer, packed by `sampling.pack`. Empty if they are unique."""
    labelled: int = 0
    """The rows that `correlations` are of."""
    correlations: list[Correlation] = []


class Swing(BaseModel):
    """By how much periods of one length differ, as standard deviations of a share of their rows."""

    values: float
    missing: float


class Column(BaseModel):
    type: str
    kind: Kind
    whole: Summary
    splits: dict[str, Summary]
    identifier: bool = False
    tells_label: float | None = None
    """How far the column alone decides the label, from 0 to 1."""
    sample: Sample | None = None
    is_set: bool = Field(default=False, exclude_if=not_)
    """Whether it is a label that holds a set of classes in each row."""
    swings: dict[int, Swing] = Field(default={}, exclude_if=not_)
    """By the periods' length in days."""


class JoinProfile(BaseModel):
    """What the gate needs of a `JoinResult`, which is gone with its artifact."""

    kind: str
    columns: list[str]
    their_rows: int | None = None
    whole: Matches
    splits: dict[str, Matches]
    last_days: Matches | None = None


class Profile(BaseModel):
    """A field that may be None is so in the profiles of the first release, which must stay comparable."""

    format_version: int = 1
    rows: int
    columns: dict[str, Column]
    label: str | None = None
    duplicate_share: float | None = None
    """The share of rows that are a copy of an earlier row."""
    repeats: Repeats | None = None
    """Of sampled rows, without their identifiers."""
    joins: dict[str, JoinProfile] = {}
    clock: str | None = None
    """The column of times by which the rows fall into periods."""
    periods: dict[int, float] = {}
    """By their length in days, how many of those the sampled rows fill."""
    limits: dict[str, Any] = {}
    """The keys of `gates` that the data was judged by, where they are not the defaults."""

    @property
    def joined_columns(self) -> set[str]:
        return {column for join in self.joins.values() for column in join.columns}

    @classmethod
    def open(cls, folder: str) -> "Profile":
        return read_document(cls, folder, PROFILE, "a profile")

    def stored(self) -> bytes:
        bins_of_splits = {"columns": {"__all__": {"splits": {"__all__": {"bins"}}}}}
        return self.model_dump_json(exclude=bins_of_splits).encode()
