"""Opening a batch as it is written. The training file's spelling counts only where the batch does not show its own."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, suppress
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.errors import InputError, NoRowsError, SettingError
from shardline.scoring import name_matching
from shardline.sources.opening import open_source
from shardline.spec.params import Params
from shardline.spec.source import SourceSettings
from shardline.tables import spelling
from shardline.tables.source import ReadLog, ReadStopped, Source, detected_settings

_MOST_BAD_ROWS = 1000
"""Among the first rows, which are read to see how they spell numbers."""

T = TypeVar("T")


def borrowing(read: Callable[[dict[str, Any]], T], training: Mapping[str, Any]) -> T:
    """Call `read` with none of the `training` spelling, then with each key that it asks for, and last with all.

    If that fails too, the error is the one about the file as it is.
    """
    borrowed: dict[str, Any] = {}
    while True:
        try:
            return read(borrowed)
        except NoRowsError:
            raise
        except InputError as error:
            key = _source_key(error)
            if key in training and key not in borrowed:
                borrowed = borrowed | {key: training[key]}
                continue
            if training != borrowed:
                with suppress(InputError):
                    return read(dict(training))
            raise


def open_bare(
    settings: SourceSettings, params: Params, naming: Mapping[str, Any], label_only: Collection[str]
) -> tuple[SourceSettings, Source[Any]]:
    """The source under those of the training's `naming` settings that fit it, and the settings with them.

    `label_only` are the columns that only the label needs, which a batch may lack.
    """
    fitting, source = _open_with_what_fits(settings, params, naming, label_only)
    columns = naming.get("columns")
    if not columns or not source.has_text_cells:
        return fitting, source
    has_header = len(name_matching.match(columns, source.schema.names)) > len(source.schema) / 2
    if has_header:
        return fitting, source

    errors = []
    for column_names in _choices(columns, label_only):
        named = fitting.model_copy(update={"columns": column_names})
        try:
            return named, open_source(named, params)
        except SettingError as error:
            errors.append(error)
    raise errors[0]


def _open_with_what_fits(
    settings: SourceSettings, params: Params, naming: Mapping[str, Any], label_only: Collection[str]
) -> tuple[SourceSettings, Source[Any]]:
    """Try each setting but `columns` as it was, then without the label's columns, and then leave it out."""
    choices = {key: list(_choices(value, label_only)) for key, value in naming.items() if key != "columns"}
    while True:
        fitting = settings.model_copy(update={key: values[0] for key, values in choices.items() if values})
        try:
            return fitting, open_source(fitting, params)
        except SettingError as error:
            refused = choices.get(_source_key(error))
            if not refused:
                raise
            del refused[0]


def encoding_in_doubt(source: Source[Any], training: Mapping[str, Any]) -> bool:
    """Whether the batch is in some code page, and the training file was in another. Their bytes look alike."""
    in_batch = detected_settings(source).get("encoding", "utf-8")
    in_training = training.get("encoding", "utf-8")
    if in_batch.startswith("utf") or in_training.startswith("utf"):
        return False
    return bool(in_batch != in_training)


def decimal_in_doubt(
    source: Source[Any], settings: SourceSettings, params: Params, training: Mapping[str, Any], numbers: Collection[str]
) -> bool:
    """Whether the training file had decimal commas, and the batch's `numbers` are all like 1.234 or 1,234.

    A batch with another delimiter than the training file's is not taken to share its decimal mark.
    """
    if training.get("decimal") != "," or settings.decimal or not source.has_text_cells or not numbers:
        return False
    delimiter = detected_settings(source).get("delimiter")
    if "delimiter" in training and delimiter != training["delimiter"]:
        return False
    if "delimiter" not in training and delimiter == ",":
        return False
    as_text = settings.model_copy(update={"types": dict.fromkeys(numbers, "string")})
    table = _first_rows(open_source(as_text, params))
    if table is None:
        return False
    texts = pa.concat_arrays([arrays.decoded(table[name].unique()).drop_null() for name in numbers])
    fits_point, fits_comma = spelling.fitting_marks(texts)
    has_mark = arrays.mask(pc.match_substring_regex(texts, "[.,]"))
    return bool((fits_point == fits_comma).all() and (fits_point & has_mark).any())


def _first_rows(source: Source[Any]) -> pa.Table | None:
    """The source's first batch. None if it has no rows, or stops at bad ones first."""
    with suppress(ReadStopped), closing(source.read(source.partitions()[0], ReadLog(limit=_MOST_BAD_ROWS))) as batches:  # type: ignore[type-var]
        for batch in batches:
            return batch.table
    return None


def _choices(value: Any, label_only: Collection[str]) -> Iterator[Any]:
    """A setting as it was in training, and then without the label's columns."""
    yield value
    if isinstance(value, tuple):
        unlabelled = tuple(name for name in value if name not in label_only)
        if unlabelled and unlabelled != value:
            yield unlabelled


def _source_key(error: InputError) -> str:
    """The key under `source` that an error is about, or nothing."""
    if isinstance(error, SettingError) and error.key[:1] == ("source",) and len(error.key) > 1:
        return str(error.key[1])
    return ""
