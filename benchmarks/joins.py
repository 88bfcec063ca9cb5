"""The join step beside hand-written Polars and DuckDB, and on fewer rows beside Feast.

Each figure is that of a whole process, imports included. The step starts from ingest's artifact of our table and from
the file of theirs; the peers start from both files. Every peer's result is compared with the step's.
"""

import argparse
import json
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import duckdb
import joins_data
from measuring import Cost, measure

PEERS_SCRIPT = Path(__file__).with_name("joins_peers.py")
PEER_SECONDS = 60
SHARDLINE = [sys.executable, "-m", "shardline"]
VISITS = {"source": {"uri": "visits.parquet"}, "key": "user", "time": "seen", "at": "placed"}
AGGREGATES = {
    "visits_1d": {"count": "*", "over": "1d"},
    "mean_7d": {"mean": "spent", "over": "7d"},
    "max_7d": {"max": "spent", "over": "7d"},
}
JOINS = {
    "lookup": {"source": {"uri": "accounts.parquet"}, "key": "account"},
    "as-of": VISITS,
    "window": VISITS | {"aggregate": AGGREGATES},
}
COMPARED = {
    "lookup": ["j_credit", "j_age"],
    "as-of": ["j_spent", "j_pages"],
    "window": ["j_visits_1d", "j_mean_7d", "j_max_7d"],
}


@dataclass(frozen=True)
class Case:
    folder: Path
    join: str
    repeats: int

    @property
    def root(self) -> Path:
        return self.folder / "root"

    def shardline(self) -> tuple[Cost, Cost]:
        """The costs of ingest and of the fastest join. The last one's artifact stays in the root."""
        pipeline = self.folder / "pipeline.json"
        settings = {"name": "shop", "root": "root", "source": "orders.parquet", "label": "returned"}
        pipeline.write_text(json.dumps(settings | {"split": {"key": "id"}, "joins": {"j": JOINS[self.join]}}))
        ingested = self.folder / "ingested"
        shutil.rmtree(ingested, ignore_errors=True)
        ingest = measure([*SHARDLINE, "step", "ingest", pipeline, "--root", ingested])
        (manifest,) = ingested.glob("ingest/*/*/manifest.json")
        costs = []
        for _ in range(self.repeats):
            shutil.rmtree(self.root, ignore_errors=True)
            costs.append(measure([*SHARDLINE, "step", "join", pipeline, "--input", f"ingest={manifest.parent}"]))
        return ingest, fastest(costs)

    def peer(self, name: str, python: str = sys.executable) -> tuple[float, str]:
        """The seconds of its fastest run, and that run in words."""
        out = self.folder / f"{name}.parquet"
        command = [python, PEERS_SCRIPT, name, self.join, self.folder, out]
        try:
            cost = fastest([measure(command, time_cap=PEER_SECONDS) for _ in range(self.repeats)])
        except TimeoutError:
            return PEER_SECONDS, f"stopped after {PEER_SECONDS} s"
        differing = self.differing_rows(out)
        out.unlink()
        return cost.wall, f"{shown(cost)}; {differing:,} rows differ" if differing else shown(cost)

    def differing_rows(self, out: Path) -> int:
        """How many rows a peer has lost, or has other values for."""
        ours = duckdb.read_parquet(f"{self.root}/join/*/*/*/*.parquet").set_alias("ours")
        theirs = duckdb.read_parquet(str(out)).set_alias("theirs")
        differences = ["theirs.id IS NULL"]
        for column in COMPARED[self.join]:
            differences.append(f"(ours.{column} IS NULL) != (theirs.{column} IS NULL)")
            differences.append(f"abs(ours.{column} - theirs.{column}) > 1e-6")
        paired = ours.join(theirs, "ours.id = theirs.id", "left")
        ((count,),) = paired.filter(" OR ".join(differences)).count("*").fetchall()
        return count


def fastest(costs: list[Cost]) -> Cost:
    return min(costs, key=lambda cost: cost.wall)


def shown(cost: Cost) -> str:
    return f"{cost.wall:.1f} s, {cost.cpu:.1f} CPU s, {cost.memory:.1f} GB"


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def beside_libraries(folder: Path, options: argparse.Namespace) -> None:
    print_header("rows", "join", "Shardline", "Polars", "DuckDB", "to the faster", "with ingest")
    for layout in options.layouts:
        joins_data.write(folder, options.rows, layout)
        for join in options.joins:
            case = Case(folder, join, options.repeats)
            ingest, ours = case.shardline()
            peers = [case.peer("polars"), case.peer("duckdb")]
            best = min(seconds for seconds, _ in peers)
            ratios = [f"{ours.wall / best:.2f}", f"{(ours.wall + ingest.wall) / best:.2f}"]
            print_row(layout, join, shown(ours), *(words for _, words in peers), *ratios)


def growth(folder: Path, options: argparse.Namespace) -> None:
    print_header("rows in each table", "window, with a hot key", "CPU s for a million")
    for rows in (options.rows // 4, options.rows, options.rows * 4):
        joins_data.write(folder, rows, "hot key")
        _, cost = Case(folder, "window", repeats=1).shardline()
        print_row(f"{rows:,}", shown(cost), f"{cost.cpu / rows * 1e6:.2f}")


def beside_feast(folder: Path, options: argparse.Namespace) -> None:
    print_header("rows in each table", "Shardline, with ingest", "Feast")
    joins_data.write(folder, options.feast_rows, "unordered")
    case = Case(folder, "as-of", repeats=1)
    ingest, join = case.shardline()
    ours = Cost(ingest.cpu + join.cpu, ingest.wall + join.wall, max(ingest.memory, join.memory))
    _, feast = case.peer("feast", options.feast)
    print_row(f"{options.feast_rows:,}", shown(ours), feast)


def main() -> None:
    parts = {"libraries": beside_libraries, "growth": growth, "feast": beside_feast}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rows", type=int, default=10_000_000, help="in each table")
    parser.add_argument("--layouts", nargs="+", choices=joins_data.LAYOUTS, default=joins_data.LAYOUTS)
    parser.add_argument("--joins", nargs="+", choices=JOINS, default=list(JOINS))
    parser.add_argument("--repeats", type=int, default=1, help="the fastest run counts")
    parser.add_argument("--feast", default=sys.executable, help="a Python that has Feast")
    parser.add_argument("--feast-rows", type=int, default=200_000)
    options = parser.parse_args()
    for part in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](Path(folder), options)


if __name__ == "__main__":
    main()
