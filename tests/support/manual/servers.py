"""The servers that a page may ask for. Each gives the variables to set, and what replaces its made-up address."""

import os
import subprocess
from contextlib import contextmanager

from shardline.sample.files import write_sample
from support.databases import PASSWORD, PostgreSQL
from support.programs import free_port
from support.stores import minio, s3_bucket

_ORDERS = """CREATE TABLE orders (
    order_id bigint PRIMARY KEY, placed timestamp, customer_id text, product_id text, category text, channel text,
    price numeric(10, 2), quantity integer, discount real, returned text)"""


@contextmanager
def empty_postgresql(folder):
    """The database `shop`, in which `psql` may make tables."""
    with PostgreSQL.running() as server:
        server.execute("CREATE DATABASE shop")
        for_psql = {"PGHOST": str(server.folder), "PGPORT": str(server.port), "PGUSER": "admin"}
        yield {"DB_PASSWORD": PASSWORD, **for_psql}, {"db.example.com": f"127.0.0.1:{server.port}"}


@contextmanager
def postgresql(folder):
    """That database, with the sample's orders."""
    write_sample(folder)
    with empty_postgresql(folder) as (variables, addresses):
        load = ["psql", "shop", "-c", _ORDERS, "-c", "\\copy orders FROM orders.csv CSV HEADER"]
        subprocess.run(load, cwd=folder, env=os.environ | variables, check=True)
        yield variables, addresses


@contextmanager
def s3(folder):
    """An empty bucket."""
    with minio(folder, free_port()) as (_, variables), s3_bucket(variables) as bucket:
        yield variables, {"s3://my-bucket": bucket}


SERVERS = {"empty_postgresql": empty_postgresql, "postgresql": postgresql, "s3": s3}
