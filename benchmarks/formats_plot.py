"""The formats benchmark as two panels of lines: every shard format, and NetCDF beside its peer."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

BARE, OURS, PEER, SOURCE = "bare bytes", "NetCDF, tf_dataset", "NetCDF, tf.data over xarray", "NetCDF, as a source"
STYLES = {
    BARE: {"color": "#9aa4af", "linestyle": ":"},
    PEER: {"color": "#24292f", "linestyle": "--"},
    OURS: {"color": "#1f6feb"},
    SOURCE: {"color": "#1b9aaa"},
}


def draw(speeds: dict[str, dict[str, float]], path: Path) -> None:
    panels = {
        "Shuffled NumPy batches from shards": [name for name in speeds if name not in (OURS, PEER, SOURCE)],
        "The same NetCDF files, three ways": [BARE, OURS, SOURCE, PEER],
    }
    figure = Figure(figsize=(9.5, 4.4), layout="constrained")
    for axes, (title, names) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        for name in names:
            axes.plot(list(speeds[name]), list(speeds[name].values()), marker=".", label=name, **STYLES.get(name, {}))
        axes.set_title(title, fontsize=10)
        axes.set(yscale="log", xlabel="file size")
        axes.set_yticks(ticks := [30, 100, 300, 1000, 3000, 10_000], [f"{tick:,}" for tick in ticks])
        axes.yaxis.set_minor_locator(NullLocator())
        axes.tick_params(labelsize=9)
        axes.grid(axis="y", color="#e5e8eb")
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize=9, ncols=len(names) // 2, loc="upper center", bbox_to_anchor=(0.5, -0.16))
    figure.axes[0].set_ylabel("MB a second")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "shardline"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
