"""PostgreSQL behind a connection pooler, whose clients take turns in the same sessions."""

from dataclasses import replace

import pytest
from support.databases import POSTGRESQL, ids, only, pooled


@only(*POSTGRESQL)
def test_one_run_after_another_reads_every_row(shop, postgresql, tmp_path):
    with pooled(postgresql, shop) as route:
        for root in ("first", "second"):
            step = route.ingest(tmp_path / root, table="orders", partition="n")
            assert ids(step) == list(range(-2, 40))


@only("postgresql-jdbc")
@pytest.mark.parametrize(
    ("option", "is_named"), [("", True), ("&prepareThreshold=0", False), ("&binaryTransfer=true", False)]
)
def test_with_no_pooler_statements_are_named_for_binary_results(route, tmp_path, option, is_named):
    direct = replace(route, uri=route.uri + option)
    table, _ = direct.convert(tmp_path, query="SELECT count(*) > 0 AS is_named FROM pg_prepared_statements")
    assert table["is_named"].to_pylist() == [is_named]
