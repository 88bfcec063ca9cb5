"""The model benchmark's results as Markdown tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from models_results import Result

BAR_PEERS = ("lightgbm", "lightgbm-plain", "catboost", "catboost-plain")
GROUPS = ("tuning", "held out")


@dataclass(frozen=True)
class Comparison:
    """The results on one data set, by contender."""

    dataset: str
    group: str | None
    results: dict[str, Result]

    @property
    def bar(self) -> Result | None:
        """The best of `BAR_PEERS`. None until all have run, since the best of fewer would be easier to beat."""
        if any(peer not in self.results for peer in BAR_PEERS):
            return None
        return min((self.results[peer] for peer in BAR_PEERS), key=lambda result: result.error)

    def ratio(self, contender: str) -> float | None:
        """The contender's error over the bar's. None if either is missing, or the bar has no error to divide by."""
        bar = self.bar
        if bar is None or bar.error == 0 or contender not in self.results:
            return None
        return self.results[contender].error / bar.error


def ratio_table(comparisons: Sequence[Comparison], contenders: Sequence[str]) -> str:
    """Each error as a ratio to the bar, then the geometric mean and the worst of each group and of both."""
    rows = []
    for comparison in comparisons:
        bar = comparison.bar
        bar_cells = [bar.metric, _error(bar.error)] if bar else ["", "not measured"]
        ratios = [_number(comparison.ratio(contender), ".3f") for contender in contenders]
        rows.append([comparison.dataset, comparison.group or "", *bar_cells, *ratios])
    for group in GROUPS:
        members = [comparison for comparison in comparisons if comparison.group == group]
        rows += _summary_rows(group, members, contenders)
    grouped = [comparison for comparison in comparisons if comparison.group in GROUPS]
    rows += _summary_rows("all", grouped, contenders)
    return _markdown(["data", "group", "error", "bar", *contenders], rows)


def _summary_rows(group: str, members: Sequence[Comparison], contenders: Sequence[str]) -> Iterator[list[str]]:
    """A contender's cells are blank unless it has a ratio on every member, so that all columns mean the same sets."""
    if not members:
        return
    for name, summarise in (("geometric mean", geometric_mean), ("worst", max)):
        row = [f"**{name}**", f"{group} ({len(members)})", "", ""]
        for contender in contenders:
            ratios = [member.ratio(contender) for member in members]
            row.append("" if None in ratios else f"**{summarise(ratios):.3f}**")
        yield row


def cost_table(comparisons: Sequence[Comparison], contenders: Sequence[str]) -> str:
    """The error, times and size of each contender that is not part of the bar."""
    header = ["data", "model", "error", "accuracy", "train, s", "train, CPU s", "export, s", "ONNX, MB", "one row, ms"]
    rows = []
    for comparison in comparisons:
        for contender in contenders:
            if contender in comparison.results and contender not in BAR_PEERS:
                rows.append([comparison.dataset, *_cost_cells(contender, comparison.results[contender])])
    return _markdown(header, rows) if rows else ""


def _cost_cells(contender: str, result: Result) -> list[str]:
    return [
        contender if result.chosen in (None, contender) else f"{contender} ({result.chosen})",
        _error(result.error),
        _number(result.accuracy, ".4f"),
        _number(result.train_seconds, ".1f"),
        _number(result.train_cpu_seconds, ".1f"),
        _number(result.export_seconds, ".1f"),
        _number(result.onnx_bytes, ".2f", unit=1e6),
        _number(result.latency_seconds, ".2f", unit=1e-3),
    ]


def _error(error: float) -> str:
    return f"{error:,.0f}" if error >= 1000 else f"{error:#.4g}"


def _number(value: float | None, format: str, unit: float = 1) -> str:
    return "" if value is None else f"{value / unit:{format}}"


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    rule = ["---"] * len(header)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])
