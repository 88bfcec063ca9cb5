"""What to tell the user of a table or query, before it is read and afterwards."""

from collections import Counter
from collections.abc import Sequence

from shardline.databases.reading.counting import UNCONFIRMED
from shardline.databases.reading.partitioning import Partitioning
from shardline.databases.reading.partitions import DatabasePartition
from shardline.databases.reading.results import LossesByColumn
from shardline.databases.sql.ranges import Range
from shardline.databases.sql.selection import Selection
from shardline.databases.sql.statements import Statement
from shardline.spec.partition import PartitionSettings
from shardline.tables.source import Observations
from shardline.wording import counted


def before_reading(selection: Selection, partition: PartitionSettings | None) -> list[str]:
    notices = [f"column {column.name!r} {column.caveat}" for column in selection.columns if column.caveat]
    if partition is None:
        return notices
    parameter = _parameter_of_closed_window(partition, selection.relation)
    if parameter:
        notices.append(
            f"the query mentions :{parameter}, so closed ranges are read again whenever that changes; "
            "leave the window to `partition.start` and `partition.end`"
        )
    if selection.is_random and not selection.dialect.stores_results:
        notices.append("the query is random, and each range draws anew, so a LIMIT in it is not kept exactly")
    return notices


def _parameter_of_closed_window(partition: PartitionSettings, relation: Statement) -> str | None:
    """A parameter that both the query and a window with closed ranges depend on."""
    if partition.closed_before is None:
        return None
    bounds = [partition.start or "", partition.end or "", partition.closed_before]
    for name in relation.values:
        if any("{" + name + "}" in bound for bound in bounds):
            return name
    return None


def of_changed_values(observations: Sequence[Observations]) -> list[str]:
    lost: LossesByColumn = Counter()
    for report in observations:
        for name, loss, count in report["lost"]:
            lost[name, loss] += count
    return [f"column {name!r}: {counted(count, 'value')} {loss}" for (name, loss), count in sorted(lost.items())]


def of_unconfirmed_rows(observations: Sequence[Observations]) -> list[str]:
    unconfirmed = sum(report.get(UNCONFIRMED, 0) for report in observations)
    if not unconfirmed:
        return []
    return [f"the rows changed during the read; the server counted up to {unconfirmed:,} more than came"]


def of_empty_end(
    partitioning: Partitioning, partitions: Sequence[DatabasePartition], observations: Sequence[Observations]
) -> list[str]:
    """Tell of a window that ends after the table's last row. It shrinks too slowly for a gate to notice."""
    window_end = partitioning.window.high
    if window_end is None:
        return []
    rows_end = None
    for partition, report in zip(partitions, observations, strict=True):
        if report["rows"] and partition.within and not partition.within.null:
            rows_end = partition.within.high
    if rows_end is None or rows_end == window_end:
        return []
    return [f"the end of the window has no rows: {partitioning.column.name} {Range(rows_end, window_end)}"]
