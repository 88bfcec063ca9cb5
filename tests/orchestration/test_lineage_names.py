"""The names of a step's datasets, beside those that OpenLineage's own helpers give."""

import pytest
from openlineage.client.naming import dataset as naming

import shardline
from shardline.orchestration.airflow.lineage.events import Datasets
from shardline.steps.table import STEPS

PARAMS = {"end": "2026-03-01", "region": "eu"}


def inputs(source, step="ingest", uris={}, **settings):
    pipeline = shardline.load(
        {"name": "shop", "label": "a", "root": "/root", "params": PARAMS, "source": source} | settings
    )
    lineage = Datasets(STEPS[step], pipeline, result={}).lineage(uris, assets={})
    return [(dataset.namespace, dataset.name) for dataset in lineage.inputs]


def pair(helper):
    return helper.get_namespace(), helper.get_name()


@pytest.mark.parametrize(
    ("uri", "table", "expected"),
    [
        (
            "postgresql://me:pw@DB/shop?sslmode=require",
            "orders",
            naming.Postgres("db", "5432", "shop", "public", "orders"),
        ),
        ("postgresql+psycopg://db:6/shop", "sales.Orders", naming.Postgres("db", "6", "shop", "sales", "Orders")),
        (
            "jdbc:postgresql://a:1,b:2/shop?currentSchema=s&password=pw",
            "t",
            naming.Postgres("a", "1", "shop", "s", "t"),
        ),
        ("postgresql://[::1]/shop", "t", naming.Postgres("[::1]", "5432", "shop", "public", "t")),
        ("mariadb://me@db/shop", "orders", naming.MySQL("db", "3306", "shop", "orders")),
        ("jdbc:mysql://me@db/shop", "old.orders", naming.MySQL("db", "3306", "old", "orders")),
        ("trino://me@db/lake/sales", "orders", naming.Trino("db", "8080", "lake", "sales", "orders")),
        ("trino://me@db/lake", "sales.orders", naming.Trino("db", "8080", "lake", "sales", "orders")),
        ("oracle+oracledb://me@db/shop", "orders", naming.Oracle("db", "1521", "shop", "ME", "ORDERS")),
        ("bigquery://my-project", "shop.orders", naming.BigQuery("my-project", "shop", "orders")),
        ("jdbc:hive2://db:10001/shop;auth=noSasl", "orders", naming.Hive("db", "10001", "shop", "orders")),
        ("bigquery://my-project/shop?location=EU", "Orders", naming.BigQuery("my-project", "shop", "Orders")),
        ("bigquery://billing", "other-project.shop.orders", naming.BigQuery("other-project", "shop", "orders")),
        (
            "snowflake://me@org-acc/shop/sales?role=r",
            "orders",
            naming.Snowflake("org", "acc", "SHOP", "SALES", "ORDERS"),
        ),
        ("jdbc:oracle:thin:me/pw@//db/shop", "sales.orders", naming.Oracle("db", "1521", "shop", "SALES", "ORDERS")),
        (
            "redshift://me@main.abc123.eu-west-1.redshift.amazonaws.com/shop",
            "orders",
            naming.Redshift("main", "eu-west-1", "5439", "shop", "public", "orders"),
        ),
    ],
)
def test_a_table_has_the_name_that_openlineage_gives_it(uri, table, expected):
    assert inputs({"uri": uri, "table": table}) == [pair(expected)]


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        ("jdbc:sqlserver://db;databaseName=shop;password={p;w}", ("mssql://db:1433", "shop.dbo.orders")),
        ("clickhouse://me@db:8123/shop", ("clickhouse://db:8123", "shop.orders")),
        ("jdbc:h2:/data/shop;USER=me;PASSWORD=pw", ("h2:/data/shop", "orders")),
        ("sqlite:////data/shop.db", ("file", "/data/shop.db/orders")),
        ("/data/shop.db", ("file", "/data/shop.db/orders")),
    ],
)
def test_a_database_for_which_it_has_no_helper(uri, expected):
    assert inputs({"uri": uri, "table": "orders"}) == [expected]


def test_a_query_names_its_tables_and_not_its_own_expressions():
    query = """
        WITH orders AS (SELECT * FROM Sales.ORDERS WHERE placed < :end::date), unused AS (SELECT 'FROM strings')
        SELECT * FROM orders o JOIN "Customers" c USING (id) JOIN "Customers" d USING (id), generate_series(1, 2)
        WHERE id NOT IN (SELECT id FROM fraud UNION SELECT id FROM sales.tests); -- FROM comments
    """
    names = sorted(name for _, name in inputs({"uri": "postgresql://db/shop", "query": query}))
    assert names == ["shop.public.Customers", "shop.public.fraud", "shop.sales.orders", "shop.sales.tests"]


def test_a_query_over_files_names_the_files():
    query = "SELECT * FROM read_parquet('s3://lake/Orders/*.parquet') JOIN '/data/Plans.csv' USING (plan)"
    assert inputs({"uri": "duckdb://", "query": query}) == [("s3://lake", "Orders"), ("file", "/data/Plans.csv")]


def test_a_query_that_cannot_be_parsed_names_its_database_and_is_not_logged(caplog):
    source = {"uri": "postgresql://db/shop", "query": "SELECT 'telltale' FROM FROM ("}
    assert inputs(source) == [("postgres://db:5432", "shop")]
    assert "names the database" in caplog.text
    assert "telltale" not in caplog.text


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        ("/data/orders.csv", naming.LocalFileSystem("/data/orders.csv")),
        ("file:///data/orders/", naming.LocalFileSystem("/data/orders")),
        ("s3a://key:secret@lake/orders/", naming.S3("lake", "orders")),
        ("gcs://lake/{region}/orders/**/*.csv", naming.GCS("lake", "eu/orders")),
        ("abfs://lake@acc.dfs.core.windows.net/orders?sv=1&sig=secret", naming.ABFSS("lake", "acc", "orders")),
        ("hdfs://me@node:8020/orders", naming.HDFS("node", "8020", "/orders")),
        ("zip://*.csv::s3://lake/orders.zip", naming.S3("lake", "orders.zip")),
        ("s3://lake/orders/metadata/v7.metadata.json", naming.S3("lake", "orders")),
        ("s3://lake/orders/day={end}/", naming.S3("lake", "orders")),
        ("s3://lake/orders/{end:%Y/%m/%d}/*.csv", naming.S3("lake", "orders")),
        ("s3://lake/orders/{end:year=%Y/month=%m}", naming.S3("lake", "orders")),
        ("s3://lake/orders/part_{end:%Y%m%d}.csv", naming.S3("lake", "orders")),
        ("s3://lake/orders/2026-03-01T02:00:00/", naming.S3("lake", "orders")),
        ("s3://lake/exports/{end}/orders.csv", naming.S3("lake", "exports/*/orders.csv")),
        ("s3://lake/shop-120260301/orders2026.csv", naming.S3("lake", "shop-120260301/orders2026.csv")),
    ],
)
def test_files_have_one_name_on_every_day(uri, expected):
    assert inputs(uri) == [pair(expected)]


@pytest.mark.parametrize(
    ("uri", "variables", "expected"),
    [
        ("https://token@host/export?id=5&signed=secret", {}, ("https://host", "/export")),
        ("az://lake/orders", {"AZURE_STORAGE_ACCOUNT_NAME": "acc"}, pair(naming.ABFSS("lake", "acc", "orders"))),
        ("uc://main.shop.orders", {"DATABRICKS_HOST": "https://ws/"}, ("unitycatalog://ws", "main.shop.orders")),
        ("iceberg://a/shop.orders", {"PYICEBERG_CATALOG__A__URI": "thrift://m:9083"}, ("hive://m:9083", "shop.orders")),
        ("iceberg://a/shop.orders", {"PYICEBERG_CATALOG__A__URI": "http://u:pw@m/v1"}, ("http://m/v1", "shop.orders")),
        ("iceberg://a/shop/orders", {"PYICEBERG_CATALOG__A__URI": "mysql://u:pw@m"}, ("iceberg://a", "shop.orders")),
    ],
)
def test_an_address_comes_from_the_steps_variables_without_its_secrets(uri, variables, expected):
    assert inputs(uri, resources={"env": variables}) == [expected]


@pytest.mark.parametrize(
    ("predict", "expected"),
    [
        ({"uri": "postgresql://copy/shop"}, ("postgres://copy:5432", "shop.public.orders")),
        ({"uri": "postgresql://db/shop", "source": {"query": "TABLE a"}}, ("postgres://db:5432", "shop.public.a")),
        ({"uri": "postgresql://db/shop", "source": {"table": "new"}}, ("postgres://db:5432", "shop.public.new")),
        ({"uri": "s3://lake/new.csv"}, ("s3://lake", "new.csv")),
    ],
)
def test_predict_reads_a_published_model_and_its_own_batch(predict, expected):
    source = {"uri": "postgresql://db/shop", "table": "orders"}
    names = inputs(source, "predict", {"export": "s3://models/shop/12/"}, predict=predict)
    assert names == [("s3://models", "shop"), expected]
