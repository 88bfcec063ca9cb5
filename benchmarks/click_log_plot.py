"""The click-log benchmark as three panels of bars."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from measuring import Cost

PANELS = (
    ("CPU seconds\n1M rows to TFRecord", "cpu", "tfrecord 1M", ["tensorflow-transform"]),
    ("Wall seconds\n10M rows to Parquet", "wall", "parquet 10M", ["polars", "ray"]),
    ("Peak memory, GB\n10M rows to Parquet", "memory", "parquet 10M", ["polars", "ray"]),
)
NAMES = {
    "shardline": "Shardline",
    "polars": "Polars",
    "ray": "Ray Data",
    "tensorflow-transform": "tensorflow-\ntransform",
}


def draw(costs: dict[str, Cost], path: Path) -> None:
    panels = [panel for panel in PANELS if f"shardline {panel[2]}" in costs]
    figure = Figure(figsize=(8, 3), layout="constrained")
    for place, (title, measured, job, peers) in enumerate(panels, 1):
        axes = figure.add_subplot(1, len(panels), place)
        values = {NAMES[name]: getattr(costs[f"{name} {job}"], measured) for name in ("shardline", *peers)}
        colors = ["#1f6feb"] + ["#9aa4af"] * len(peers)
        axes.bar_label(axes.bar(list(values), list(values.values()), 0.6, color=colors), fmt="%.1f")
        axes.set_title(title, fontsize=10)
        axes.set_yticks([])
        axes.margins(y=0.12)
        axes.spines[["top", "left", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "shardline"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
