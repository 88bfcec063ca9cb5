"""Ingest from PostgreSQL, beside the least that could be done: a bare ADBC read into a Parquet file.

Each run is a process of its own. Times leave out Python's imports, and include connecting and the JVM's start.
Both sides import some modules only when they need them, so a rehearsal on a small table lists each route's modules.
CPU time is that of the client and the server together.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import psutil
from support.databases import PASSWORD, PostgreSQL
from support.programs import wait_until

_JOB = Path(__file__).with_name("databases_job.py")
_REHEARSAL_ROWS = 1000
_TABLE = """
CREATE UNLOGGED TABLE events_{rows} AS SELECT
    n::bigint AS id, (random() < 0.2)::int AS label,
    (random() * 1e3)::int AS i1, (random() * 1e6)::int AS i2, nullif((random() * 9)::int, 0) AS i3,
    (random() * 1e12)::bigint AS i4,
    random() AS f1, random() * 1e4 AS f2, CASE WHEN random() < 0.9 THEN random() END AS f3, random()::real AS f4,
    (random() * 1e4)::numeric(12, 2) AS amount, random() < 0.5 AS flag,
    DATE '2026-01-01' + (n::bigint * 90 / {rows})::int AS day,
    TIMESTAMP '2026-01-01' + random() * INTERVAL '90 days' AS seen,
    TIMESTAMPTZ '2026-01-01' + random() * INTERVAL '90 days' AS paid,
    'country-' || (random() * 40)::int AS s1, 'city-' || (random() * 3000)::int AS s2,
    CASE WHEN random() < 0.8 THEN 'device-' || (random() * 9)::int END AS s3,
    'user-' || (random() * 2e5)::int AS s4, md5(n::text) AS s5
FROM generate_series(1, {rows}) n;
CREATE INDEX ON events_{rows} (id);
VACUUM (FREEZE, ANALYZE) events_{rows};
"""


def jobs(server, rows):
    table = f"events_{rows}"

    def ingest(route, **settings):
        return route.pipeline(table=table, **settings) | {"split": {"key": "id"}}

    url = server.native.uri.replace("@", f":{quote(PASSWORD, safe='')}@")
    return {
        "bare ADBC and Parquet": {"url": url, "table": table},
        "native": ingest(server.native, partition="id"),
        "native, one partition": ingest(server.native),
        "native, whole-row split": server.native.pipeline(table=table, partition="id"),
        "native, no checksum": ingest(server.native, partition="id", fingerprint="none"),
        "JDBC": ingest(server.jdbc, partition="id"),
    }


def run(server, route, rows, modules=()):
    """Run a route on the table of this many rows. `modules` are imported before the clock starts."""

    def spent():
        """A session's time is its parent's once it has ended."""
        wait_until(
            lambda: server.execute("SELECT count(*) FROM pg_stat_activity WHERE usename = 'reader'") == "0", "idle"
        )
        return sum(psutil.Process(server.process.pid).cpu_times()[:4])

    before = spent()
    order = json.dumps({"job": jobs(server, rows)[route], "modules": modules})
    result = json.loads(subprocess.check_output([sys.executable, _JOB], input=order, text=True))
    assert result["rows"] == rows, result
    return result | {"cpu": result["cpu"] + spent() - before}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument(
        "--repeats", type=int, default=3, help="The routes take turns, and the best time of each counts."
    )
    parser.add_argument("--scale", type=int, default=10, help="How many times the rows to weigh memory at; 0 for none.")
    given = parser.parse_args()
    with PostgreSQL.running() as server:
        for rows in {_REHEARSAL_ROWS, given.rows}:
            server.execute(_TABLE.format(rows=rows))
        modules = {name: run(server, name, _REHEARSAL_ROWS)["modules"] for name in jobs(server, _REHEARSAL_ROWS)}
        rounds = [
            {name: run(server, name, given.rows, modules[name]) for name in modules} for _ in range(given.repeats)
        ]
        best = {name: min((each[name] for each in rounds), key=lambda result: result["wall"]) for name in rounds[0]}
        bare = next(iter(best.values()))
        print(f"{given.rows:,} rows of 20 columns, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
        print("| route | wall s | times bare | CPU s | times bare | peak MB | imports, CPU s |")
        print("| --- " * 7 + "|")
        for name, result in best.items():
            times = " | ".join(f"{result[kind]:.1f} | {result[kind] / bare[kind]:.2f}" for kind in ("wall", "cpu"))
            print(f"| {name} | {times} | {result['peak']:.0f} | {result['imports']:.1f} |", flush=True)
        if many := given.rows * given.scale:
            server.execute(_TABLE.format(rows=many))
            print(f"\n| route, {many:,} rows | peak MB | times that at {given.rows:,} |\n| --- | --- | --- |")
            for name in ("native", "native, one partition", "JDBC"):
                peak = run(server, name, many, modules[name])["peak"]
                print(f"| {name} | {peak:.0f} | {peak / best[name]['peak']:.2f} |", flush=True)


if __name__ == "__main__":
    main()
