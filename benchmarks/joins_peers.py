"""The joins of joins.py as one would write them by hand: `joins_peers.py PEER JOIN FOLDER OUT`.

Each reads the source's files and writes one Parquet file. None is asked to keep the order of the rows.
"""

import sys
from datetime import timedelta


def with_polars(join, folder, out):
    import polars as pl

    orders = pl.scan_parquet(f"{folder}/orders.parquet")
    visits = pl.scan_parquet(f"{folder}/visits.parquet")
    if join == "lookup":
        accounts = pl.scan_parquet(f"{folder}/accounts.parquet").rename({"credit": "j_credit", "age": "j_age"})
        joined = orders.join(accounts, on="account", how="left", validate="m:1")
    elif join == "as-of":
        joined = orders.sort("placed").join_asof(
            visits.sort("seen").rename({"seen": "j_seen", "spent": "j_spent", "pages": "j_pages"}),
            left_on="placed",
            right_on="j_seen",
            by="user",
            allow_exact_matches=False,
            check_sortedness=False,
        )
    else:
        both = pl.concat([orders, visits.select("user", "spent", placed="seen", visit=1)], how="diagonal")
        week = {"by": "placed", "window_size": "7d", "closed": "left"}
        day = week | {"window_size": "1d"}
        joined = (
            both.sort("user", "placed")
            .with_columns(
                j_visits_1d=pl.col("visit").fill_null(0).rolling_sum_by(**day).over("user").fill_null(0),
                j_mean_7d=pl.col("spent").rolling_mean_by(**week).over("user"),
                j_max_7d=pl.col("spent").rolling_max_by(**week).over("user"),
            )
            .filter(pl.col("visit").is_null())
            .drop("visit", "spent")
        )
    joined.sink_parquet(out, compression="snappy")


DUCKDB_QUERIES = {
    "lookup": "SELECT orders.*, credit AS j_credit, age AS j_age FROM orders LEFT JOIN accounts USING (account)",
    "as-of": """
        SELECT orders.*, seen AS j_seen, spent AS j_spent, pages AS j_pages
        FROM orders ASOF LEFT JOIN visits ON orders.user = visits.user AND placed > seen
    """,
    "window": """
        SELECT * EXCLUDE (spent),
            count(spent) OVER last_day AS j_visits_1d,
            avg(spent) OVER last_week AS j_mean_7d,
            max(spent) OVER last_week AS j_max_7d
        FROM (FROM orders UNION ALL BY NAME SELECT "user", seen AS placed, spent FROM visits)
        WINDOW
            last_day AS (
                PARTITION BY "user" ORDER BY placed
                RANGE BETWEEN INTERVAL 24 HOURS PRECEDING AND INTERVAL 1 MICROSECOND PRECEDING),
            last_week AS (
                PARTITION BY "user" ORDER BY placed
                RANGE BETWEEN INTERVAL 168 HOURS PRECEDING AND INTERVAL 1 MICROSECOND PRECEDING)
        QUALIFY id IS NOT NULL
    """,
}


def with_duckdb(join, folder, out):
    import duckdb

    for name in ("orders", "visits", "accounts"):
        # Arithmetic on times with a zone is several times as slow.
        time = {"orders": "placed", "visits": "seen"}.get(name)
        columns = f"* REPLACE (make_timestamp(epoch_us({time})) AS {time})" if time else "*"
        duckdb.read_parquet(f"{folder}/{name}.parquet").project(columns).create_view(name)
    duckdb.execute("SET preserve_insertion_order = false")
    duckdb.sql(DUCKDB_QUERIES[join]).write_parquet(out)


def with_feast(join, folder, out):
    """The as-of join, by the local provider's file store. Feast also takes a row whose time equals ours."""
    import pandas as pd
    from feast import Entity, FeatureStore, FeatureView, Field, FileSource, RepoConfig, ValueType
    from feast.types import Float64, Int64

    user = Entity(name="user", value_type=ValueType.INT64)
    view = FeatureView(
        name="visits",
        entities=[user],
        ttl=timedelta(0),
        schema=[Field(name="spent", dtype=Float64), Field(name="pages", dtype=Int64)],
        source=FileSource(path=f"{folder}/visits.parquet", timestamp_field="seen"),
        online=False,
    )
    config = RepoConfig(project="shop", provider="local", registry=f"{out}.registry", online_store=None)
    store = FeatureStore(config=config)
    store.apply([user, view])
    orders = pd.read_parquet(f"{folder}/orders.parquet").rename(columns={"placed": "event_timestamp"})
    joined = store.get_historical_features(orders, ["visits:spent", "visits:pages"]).to_df()
    joined.rename(columns={"spent": "j_spent", "pages": "j_pages"}).to_parquet(out)


if __name__ == "__main__":
    peer, *arguments = sys.argv[1:]
    {"polars": with_polars, "duckdb": with_duckdb, "feast": with_feast}[peer](*arguments)
