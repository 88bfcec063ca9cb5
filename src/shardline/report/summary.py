"""What a run's summary says, in a terminal and in a notebook."""

from collections.abc import Iterable

from shardline.store.artifact import Manifest
from shardline.store.details import EvaluateDetails


def row_counts(manifests: Iterable[Manifest]) -> str:
    """The size of each split after the last step that has them all, and the rows that were dropped on the way."""
    with_splits = [manifest for manifest in manifests if "train" in manifest.rows and "test" in manifest.rows]
    if not with_splits:
        return ""
    counts = list(with_splits[-1].rows.items())
    for manifest in with_splits:
        counts += [(cause, count) for cause, count in manifest.dropped.items() if count]
    return ", ".join(f"{count:,} {name}" for name, count in counts)


def last_evaluation(manifests: Iterable[Manifest]) -> EvaluateDetails | None:
    evaluations = [manifest for manifest in manifests if manifest.step == "evaluate"]
    return evaluations[-1].details_as(EvaluateDetails) if evaluations else None


def metric_columns(evaluation: EvaluateDetails) -> dict[str, dict[str, float | None]]:
    """The metrics of the model, of the baseline and of any published model, each under its heading."""
    columns = {"model": evaluation.metrics, "baseline": evaluation.baseline}
    if evaluation.published:
        columns[f"version {evaluation.published.version}"] = evaluation.published.metrics
    return columns


def metric_remarks(evaluation: EvaluateDetails) -> list[str]:
    remarks = []
    if evaluation.weight:
        remarks.append(f"rows are weighted by {evaluation.weight!r}")
    if evaluation.threshold is not None:
        remarks.append(f"the model's label is positive from a probability of {evaluation.threshold}")
    return remarks
