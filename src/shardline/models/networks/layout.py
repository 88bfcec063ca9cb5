"""How the built-in networks lay out their inputs, which is the same in Keras and in PyTorch."""

from shardline.tasks.label import Field
from shardline.training.model_spec import ModelSpec

# Numbers are squashed to within this many standard deviations, so that no outlier can swamp the rest.
REACH = 6.0
# A linear model must stay linear, so its numbers are only cut off, and far out.
LINEAR_REACH = 30.0

_MOST_TABLES = 50
_WIDEST_EMBEDDING = 16


def categories(spec: ModelSpec) -> list[Field]:
    """The features that hold ids, in the order of their embeddings."""
    return [field for table in tables(spec) for field in table]


def tables(spec: ModelSpec) -> list[list[Field]]:
    """The categories, by the table of embeddings that they may share.

    Each table adds dozens of nodes to a training graph. So where there are many, those of one width lie end to end.
    """
    fields = [field for field in spec.features if field.size is not None]
    by_table: dict[str | int, list[Field]] = {}
    for field in fields:
        shares_table = len(fields) > _MOST_TABLES and not field.shape
        table = embedding_width(field) if shares_table else field.name
        by_table.setdefault(table, []).append(field)
    return list(by_table.values())


def numbers(spec: ModelSpec) -> list[Field]:
    return [field for field in spec.features if field.size is None]


def id_count(field: Field) -> int:
    assert field.size
    return field.size


def embedding_width(field: Field) -> int:
    """fastai's rule of thumb, with a lower cap."""
    return min(_WIDEST_EMBEDDING, round(1.6 * id_count(field) ** 0.56))


def vectors(field: Field) -> int:
    """How many embeddings a row gives. Those of a list are pooled into one."""
    return field.width if field.padding is None else 1
