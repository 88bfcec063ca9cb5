"""One run of `databases.py`, in a process that holds nothing else. It reads its order and prints its result as JSON."""

import json
import os
import resource
import sys
import tempfile
import time
from contextlib import suppress
from importlib import import_module


def cpu_seconds():
    """Of this process and of its children, such as Java's compiler."""
    return sum(os.times()[:4])


def ingest(pipeline, folder):
    from shardline import api

    return sum(api.run(pipeline, root=folder, until="ingest").steps["ingest"].rows.values())


def read_bare(job, folder):
    import adbc_driver_postgresql.dbapi as adbc
    import pyarrow.parquet as pq

    with adbc.connect(job["url"]) as connection, connection.cursor() as cursor:
        reader = cursor.execute(f"SELECT * FROM {job['table']}").fetch_record_batch()
        with pq.ParquetWriter(f"{folder}/out.parquet", reader.schema) as writer:
            for batch in reader:
                writer.write_batch(batch)
    return pq.read_metadata(f"{folder}/out.parquet").num_rows


def measure(job, modules):
    """The clock starts once `modules` are imported."""
    for name in modules:
        with suppress(ImportError):  # Some have no file, and are made by a library when it needs them.
            import_module(name)
    read = ingest if "source" in job else read_bare
    with tempfile.TemporaryDirectory() as folder:
        imports_cpu = cpu_seconds()
        started = time.perf_counter()
        rows = read(job, folder)
        wall = time.perf_counter() - started
        cpu = cpu_seconds() - imports_cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"rows": rows, "wall": wall, "cpu": cpu, "imports": imports_cpu, "peak": peak, "modules": list(sys.modules)}


if __name__ == "__main__":
    print(json.dumps(measure(**json.load(sys.stdin))))
