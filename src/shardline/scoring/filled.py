"""What a batch's joins come to. It is apart from the code that runs them, which a model without joins never imports."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from shardline.compute.dataset import Dataset
from shardline.errors import SettingError, unknown
from shardline.export.description import Description
from shardline.store.artifact import Artifact
from shardline.store.details import JoinResult


@dataclass(frozen=True)
class Filled:
    """The batch with all the columns that are wanted of it, and what is to be said of that."""

    dataset: Dataset
    tables: Mapping[str, Artifact] = field(default_factory=dict)
    results: dict[str, JoinResult] = field(default_factory=dict)
    explained: Mapping[str, float] = field(default_factory=dict)
    """For each column that was filled in, the share of its values whose absence the notices or warnings tell of."""
    notices: Sequence[str] = ()
    warnings: Sequence[str] = ()


def check_join_names(described: Description, given: Iterable[str]) -> None:
    """A join that adds no input may be named too, since that can change from one night to the next."""
    known = described.settings.get("joins", {})
    for name in given:
        if name not in known:
            raise SettingError(("predict", "joins", name), f"in the model, {unknown('join', name, known)}")
