"""The servers that a page may ask for. Each gives the variables to set, and what replaces its made-up address."""

from contextlib import contextmanager

from shardline.sample.files import write_sample
from support.databases import PASSWORD, PostgreSQL
from support.programs import free_port
from support.stores import minio, s3_bucket

_TABLES = {
    "orders": """order_id bigint PRIMARY KEY, placed timestamp, customer_id text, product_id text, category text,
        channel text, price numeric(10, 2), quantity integer, discount real, returned text""",
    "customers": "customer_id text PRIMARY KEY, country text, age integer, plan text",
}


@contextmanager
def postgresql(folder):
    """The database `shop`, with the sample's orders and customers."""
    write_sample(folder)
    with PostgreSQL.running() as server:
        script = ["CREATE DATABASE shop;", "\\connect shop"]
        for table, columns in _TABLES.items():
            script.append(f"CREATE TABLE {table} ({columns});")
            script.append(f"\\copy {table} FROM '{folder / table}.csv' CSV HEADER")
        script.append("CREATE INDEX ON orders (placed);")
        server.execute("\n".join(script))
        yield {"DB_PASSWORD": PASSWORD}, {"db.example.com": f"127.0.0.1:{server.port}"}


@contextmanager
def s3(folder):
    """An empty bucket."""
    with minio(folder, free_port()) as (_, variables), s3_bucket(variables) as bucket:
        yield variables, {"s3://my-bucket": bucket}


SERVERS = {"postgresql": postgresql, "s3": s3}
