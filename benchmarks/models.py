"""Each model's error beside that of LightGBM, CatBoost and AutoGluon, on a folder of data sets.

A data set is a subfolder that datasets.yaml knows, or that has a dataset.yaml of its own like an entry there. The
test rows are those of its test file, or else those whose index is a multiple of 5. A fifth of the others are for
validation. Every contender gets the same rows and its default settings, and ours are scored through their ONNX export.

The bar is the lowest test error of four peers: LightGBM and CatBoost, each stopped on the validation rows, and each
("plain") fitted on the train and validation rows together. Each result is saved as soon as it is known, and the tables
show all that are saved, so a long run can be made in parts.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

from models_contenders import run_model, run_peer
from models_data import datasets, split_dataset
from models_peers import PEERS
from models_results import SavedResults
from models_tables import GROUPS, Comparison, cost_table, ratio_table

from shardline.spec.units import length_of_time

MODELS = ("ensemble", "auto", "gbdt", "tabm", "mlp", "linear")
CONTENDERS = (*PEERS, *MODELS)
TOOLS = Path(__file__).parents[1] / ".tools"


def measure_dataset(
    folder: Path, description: dict[str, Any], saved: SavedResults, options: argparse.Namespace
) -> None:
    """Run the chosen contenders that have no saved result on this data set."""
    chosen = [*options.peers, *options.models]
    pending = [contender for contender in chosen if options.again or saved.read(folder.name, contender) is None]
    if not pending:
        return
    with tempfile.TemporaryDirectory(prefix="shardline-") as work:
        split = split_dataset(folder, description, Path(work), options.seed)
        for contender in pending:
            if contender in PEERS:
                result = run_peer(contender, split, options.budget, options.seed, options.peers_python)
            else:
                result = run_model(contender, split, options.budget, options.seed)
            saved.write(folder.name, contender, result)
            progress = f"{folder.name}, {contender}: {result.metric} {result.error:.6g} in {result.train_seconds:.1f} s"
            print(progress, file=sys.stderr, flush=True)


def saved_comparison(dataset: str, group: str | None, saved: SavedResults) -> Comparison:
    results = {}
    for contender in CONTENDERS:
        result = saved.read(dataset, contender)
        if result is not None:
            results[contender] = result
    return Comparison(dataset, group, results)


def chosen_datasets(folder: Path, only: list[str] | None) -> list[tuple[Path, dict[str, Any]]]:
    """The data sets that `only` names, by themselves or by their group, in the order of the groups."""
    if not folder.is_dir():
        raise SystemExit(f"{folder} is not a folder; give one with a subfolder for each data set")
    present = list(datasets(folder))
    if not present:
        raise SystemExit(f"no subfolder of {folder} has a dataset.yaml or is named in datasets.yaml")
    names = [path.name for path, _ in present]
    for name in only or []:
        if name not in names and name not in GROUPS:
            raise SystemExit(f"--only: {folder} has no data set {name!r}; it has {', '.join(names)}")

    chosen = []
    for path, description in present:
        if not only or path.name in only or description.get("group") in only:
            chosen.append((path, description))
    places = {group: place for place, group in enumerate(GROUPS)}
    return sorted(chosen, key=lambda dataset: places.get(dataset[1].get("group"), len(GROUPS)))


def seconds(text: str) -> float:
    length = length_of_time(text)
    if not length:
        raise argparse.ArgumentTypeError(f"{text!r} is not a length of time; write one like 90s or 2m")
    return length.total_seconds()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="Data sets, `tuning` or `held out`. By default, all.")
    parser.add_argument("--models", nargs="*", choices=MODELS, default=MODELS, help="With no name, none is run.")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="With no name, none is run.")
    parser.add_argument("--budget", type=seconds, default="2m", help="For ensemble and autogluon. By default, 2m.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--results", type=Path, default=TOOLS / "model-results", help="The folder of saved results.")
    parser.add_argument("--again", action="store_true", help="Run the chosen contenders even if they have a result.")
    parser.add_argument("--peers-python", type=Path, default=TOOLS / "autogluon/bin/python")
    options = parser.parse_args()
    if options.peers and not options.peers_python.exists():
        parser.error(f"the peers run in {options.peers_python}, which is missing; `make benchmark-models` builds it")
    return options


def main() -> None:
    options = parse_options()
    saved = SavedResults(options.results, options.seed, options.budget)
    comparisons = []
    for folder, description in chosen_datasets(options.folder.absolute(), options.only):
        measure_dataset(folder, description, saved, options)
        comparisons.append(saved_comparison(folder.name, description.get("group"), saved))

    measured = [name for name in CONTENDERS if any(name in comparison.results for comparison in comparisons)]
    print(ratio_table(comparisons, measured), cost_table(comparisons, measured), sep="\n\n")


if __name__ == "__main__":
    main()
