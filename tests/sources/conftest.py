import itertools

import pyarrow.parquet as pq
import pytest

import shardline


@pytest.fixture
def convert(tmp_path):
    """Convert bytes, text or a path, and return the table. `convert.result` is what the last call reported."""
    numbers = itertools.count()

    def run(content, name="data.csv", **settings):
        source = content
        if isinstance(content, str | bytes):
            source = tmp_path / name
            source.write_bytes(content.encode() if isinstance(content, str) else content)
        out = tmp_path / f"_out-{next(numbers)}.parquet"
        run.result = shardline.convert(source, out, set=settings)
        return pq.read_table(out)

    return run
