"""Compare the joined columns of pipelines/flights.yaml with plain SQL on the raw files, for every flight of a window.

python benchmarks/flights_check.py
"""

import tempfile
import zipfile
from pathlib import Path

import duckdb

import shardline

PIPELINES = Path(__file__).parents[1] / "pipelines"
DATA = PIPELINES / "data"
TOLERANCE = 1e-9

FLIGHTS = """
CREATE TABLE flights AS
SELECT *, make_timestamptz(year, month, day, sched_dep_time // 100, sched_dep_time % 100, 0, 'America/New_York') AS due
FROM read_csv($file, nullstr = 'NA')
"""

EXPECTED = """
CREATE TABLE expected AS
WITH ours AS (
    SELECT rowid AS id, *, due - INTERVAL 1 HOUR AS asked FROM flights WHERE due >= $start AND due < $end
), theirs AS (
    SELECT *, due + to_minutes(dep_delay) AS departed, departed + to_minutes(air_time) AS landed FROM flights
), latest_weather AS (
    SELECT id, w.*
    FROM ours o JOIN weather w ON o.origin = w.origin
        AND w.time_hour < asked - INTERVAL 1 HOUR AND w.time_hour >= asked - INTERVAL 4 HOUR
    QUALIFY row_number() OVER (PARTITION BY id ORDER BY w.time_hour DESC) = 1
), airport AS (
    SELECT id, count(*) AS departures_2h, avg(t.dep_delay) AS delay_2h
    FROM ours o JOIN theirs t ON o.origin = t.origin AND departed < asked AND departed >= asked - INTERVAL 2 HOUR
    GROUP BY id
), route AS (
    SELECT id, avg(t.arr_delay) FILTER (landed >= asked - INTERVAL 7 DAY) AS delay_7d, avg(t.arr_delay) AS delay_28d
    FROM ours o JOIN theirs t ON o.carrier = t.carrier AND o.origin = t.origin AND o.dest = t.dest
        AND landed < asked - INTERVAL 4 HOUR AND landed >= asked - INTERVAL 28 DAY
    GROUP BY id
)
SELECT o.carrier, o.flight, o.origin, o.due AS departs,
    p.year AS plane_year, p.model AS plane_model, p.seats AS plane_seats,
    w.temp AS weather_temp, w.humid AS weather_humid, w.wind_speed AS weather_wind_speed,
    w.precip AS weather_precip, w.pressure AS weather_pressure, w.visib AS weather_visib,
    coalesce(a.departures_2h, 0) AS airport_departures_2h, a.delay_2h AS airport_delay_2h,
    r.delay_7d AS route_delay_7d, r.delay_28d AS route_delay_28d
FROM ours o
LEFT JOIN planes p ON o.tailnum = p.tailnum
LEFT JOIN latest_weather w ON o.id = w.id
LEFT JOIN airport a ON o.id = a.id
LEFT JOIN route r ON o.id = r.id
"""

# `arr_time` is a time of day at the destination. The four destinations that `airports` lacks are on Atlantic time.
LONGEST_TAXI_MINUTES = """
WITH clocks AS (
    SELECT arr_time // 100 * 60 + arr_time % 100 AS at_gate,
        timezone(coalesce(tzone, 'America/Puerto_Rico'), due + to_minutes(dep_delay + air_time)) AS landed
    FROM flights LEFT JOIN airports ON dest = faa
)
SELECT max((at_gate - hour(landed) * 60 - minute(landed) + 1440) % 1440) FROM clocks
"""

BOTH = "expected e FULL JOIN joined j USING (carrier, flight, origin, departs)"


def load_raw_files(database: duckdb.DuckDBPyConnection, folder: str) -> None:
    with zipfile.ZipFile(DATA / "flights.csv.zip") as archive:
        database.execute(FLIGHTS, {"file": archive.extract("flights.csv", folder)})
    for table in ("planes", "weather", "airports"):
        database.read_csv(str(DATA / f"{table}.csv"), na_values="NA", sample_size=-1).to_table(table)


def value_of(database: duckdb.DuckDBPyConnection, query: str) -> int:
    [(value,)] = database.sql(query).fetchall()
    return value


def count_differences(database: duckdb.DuckDBPyConnection, column: str) -> int:
    """The rows in which the join step's value is not the expected one."""
    differs = f"e.{column} IS DISTINCT FROM j.{column}"
    is_close = f"abs(try_cast(e.{column} AS DOUBLE) - try_cast(j.{column} AS DOUBLE)) < {TOLERANCE}"
    return value_of(database, f"SELECT count(*) FROM {BOTH} WHERE {differs} AND ({is_close}) IS NOT TRUE")


def main() -> None:
    pipeline = shardline.load(PIPELINES / "flights.yaml")
    database = duckdb.connect()
    database.execute("SET TimeZone = 'UTC'")
    with tempfile.TemporaryDirectory() as folder:
        load_raw_files(database, folder)
        join = shardline.run(pipeline, root=folder, until="join").steps["join"]
        database.read_parquet(f"{join.uri}/*/*.parquet").to_table("joined")
    database.execute(EXPECTED, pipeline.params)

    row_counts = {value_of(database, f"SELECT count(*) FROM {table}") for table in ("expected", "joined", BOTH)}
    if len(row_counts) > 1:
        raise SystemExit(f"the join step and the SQL do not give the same flights: {sorted(row_counts)} rows")
    prefixes = tuple(f"{name}_" for name in pipeline.joins)
    columns = [column for column in database.table("joined").columns if column.startswith(prefixes)]
    for column in columns:
        differences = count_differences(database, column)
        if differences:
            raise SystemExit(f"{column} differs in {differences:,} rows")
    print(f"All {len(columns)} joined columns of {row_counts.pop():,} flights equal those of the SQL.")
    print(f"The longest taxiing, which the route's `delay` must cover: {value_of(database, LONGEST_TAXI_MINUTES)} min.")


if __name__ == "__main__":
    main()
