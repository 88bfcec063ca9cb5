"""What to tell the user about types that were guessed: columns that are nearly numbers, and marks that may mislead."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from shardline.detection.cell_sample import Sample
from shardline.detection.column_guesses import decimal_marks
from shardline.tables.cells import Column
from shardline.wording import counted

_AMOUNT = r"-?\p{Sc} ?-?\d[\d.,' ]*|-?\d[\d.,' ]*(%|\p{Sc})"
_MEASURE = r"-?\d+([.,]\d+)? ?(?i:[kmc]?[gm]|m?l|m?s|min|h|k?wh?|k?hz|v|[kmg]b|lbs?|oz|ft|°[cf])"
_DATE_NAME = re.compile(r"(?i)date|(^|[\W_])day|time|created|updated|_(at|on)$")
_GROUPED = r"-?[1-9]\d{0,2}\.\d{3}"
_SHORT_YEAR = r"\d\d?[/.-]\d\d?[/.-]\d\d( \d\d?:\d\d.*)?"
_SERIAL = r"[2-5]\d{4}(\.\d+)?"
_MOSTLY_DIGITS = r"[-+(]?\d[\d.,:/ TZ+-]*\)?"
_NEAR_MISSES = ((_AMOUNT, "sign", "numbers"), (_MEASURE, "unit", "numbers"), (_SHORT_YEAR, "short year", "dates"))
_MOST_ALIKE = 20


def of_sample(sample: Sample, columns: Sequence[Column]) -> list[str]:
    """At most one notice for each column whose type was guessed."""
    guessed = [column for column in columns if column.basis == "sampled"]
    commas = [column.name for column in guessed if column.kind == "float" and column.decimal == ","]
    return [
        *first_few(_nearly_typed(sample, columns)),
        *first_few([f"column {name!r} was read with a decimal comma" for name in commas]),
        *first_few(_serial_dates(sample, columns)),
    ]


def first_few(notices: Sequence[str]) -> list[str]:
    """The first of some notices of one sort, and a count of the rest. A wide table may have thousands."""
    if len(notices) <= _MOST_ALIKE:
        return list(notices)
    return [*notices[:_MOST_ALIKE], f"and {counted(len(notices) - _MOST_ALIKE, 'more such note')}"]


def doubtful_points(sample: Sample, columns: Sequence[Column]) -> list[str]:
    """A warning about numbers like 1.234, unless some column shows that its point is a decimal mark."""
    numbers = sample.of_columns(column.kind == "float" for column in columns)
    if any(decimal_marks(sample, numbers)):
        return []
    return point_notices(sample.examples(numbers & sample.matches(_GROUPED)).values())


def point_notices(texts: Iterable[str]) -> list[str]:
    """A warning if any of the texts is like 1.234."""
    example = next(filter(re.compile(_GROUPED).fullmatch, texts), None)
    if example is None:
        return []
    remedy = 'if it groups thousands, set `source.decimal: ","`'
    return [f"the point in numbers like {example} was read as a decimal mark; {remedy}"]


def of_doubts(examples: Mapping[tuple[str, str], str]) -> list[str]:
    """Notices for entries of `Typed.doubts`, given an example for each column and cause."""
    return first_few([_doubt(name, cause, example) for (name, cause), example in sorted(examples.items())])


def _doubt(name: str, cause: str, example: str) -> str:
    as_text = f"`source.types: {{{name}: string}}` keeps them as written"
    endings = {
        "rounded": f"numbers like {example[:40]}, which were rounded to fit a float; {as_text}",
        "nanoseconds": f"times like {example[:60]}, which were cut to the microsecond; {as_text}",
        "no zone": f"times with a zone and without, and those like {example[:60]} were read as UTC; {as_text}",
        "comma": f'numbers like {example}, whose comma was read as grouping thousands; else set `source.decimal: ","`',
    }
    return f"column {name!r} has {endings[cause]}"


def _nearly_typed(sample: Sample, columns: Sequence[Column]) -> list[str]:
    """Text columns most of whose cells look like numbers or dates."""
    texts = sample.of_columns(column.basis == "sampled" and column.kind == "string" for column in columns)
    half = sample.count_cells(texts) / 2
    causes: dict[int, str] = {}
    for pattern, cause, wanted in _NEAR_MISSES:
        marked = texts & sample.matches(pattern)
        is_common = sample.count_cells(marked) > half
        for place, example in sample.examples(marked & is_common[sample.owners]).items():
            causes.setdefault(
                place, f"the {cause} in values like {example!r}; `source.derive` can make {wanted} of them"
            )

    # A few stray cells make text of a short column, where in a long one they would be bad rows.
    is_mostly_digits = sample.count_cells(texts & sample.matches(_MOSTLY_DIGITS)) >= half
    candidates = texts & is_mostly_digits[sample.owners]
    kinds = sample.kinds(columns, candidates)
    strays = kinds == "string"
    has_few = (sample.count_cells(strays) <= half) & (sample.count_values(kinds == "padded") == 0)
    for place, example in sample.examples(strays & has_few[sample.owners]).items():
        remedy = "list such values in `source.null_values`, or declare the column's type"
        causes.setdefault(place, f"values like {example[:40]!r}; {remedy}")
    return [f"column {columns[place].name!r} is text, because of {causes[place]}" for place in sorted(causes)]


def _serial_dates(sample: Sample, columns: Sequence[Column]) -> list[str]:
    """Columns that are named like dates, and hold numbers that a spreadsheet would show as recent ones."""
    numbers = sample.of_columns(map(_is_named_like_date, columns))
    has_others = sample.count_values(numbers & ~sample.matches(_SERIAL)) > 0
    examples = sample.examples(numbers & np.logical_not(has_others)[sample.owners])
    remedy = "if they are a spreadsheet's dates, `source.derive` can add them as days to DATE '1899-12-30'"
    return [f"column {columns[place].name!r} holds numbers like {text}; {remedy}" for place, text in examples.items()]


def _is_named_like_date(column: Column) -> bool:
    return column.basis == "sampled" and column.kind in ("int", "float") and bool(_DATE_NAME.search(column.name))
