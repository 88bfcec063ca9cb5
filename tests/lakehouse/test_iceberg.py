"""What only Iceberg has: catalogs, tags and branches, field ids and changing partitions."""

import json
import pickle
import shutil
import time
import traceback
import uuid
from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.transforms import BucketTransform, DayTransform
from pyiceberg.types import DateType, DoubleType, LongType, StringType
from support import cli
from support.lakehouse import Iceberg, by_id, catalog_server, orders, read, rows
from support.programs import free_port

import shardline
from shardline import InputError, ShardlineError


@pytest.fixture
def table(make):
    return make(Iceberg)


def test_tags_and_branches(table):
    table.append(orders(1))
    first = int(table.version)
    table.table.manage_snapshots().create_tag(first, "2026-01-01").create_branch(first, "audit").commit()
    table.append(orders(2))
    table.table.append(orders(3), branch="audit")
    table.table.update_schema().rename_column("city", "town").commit()

    renamed = {"city": "town"}
    assert rows(table.uri, version="2026-01-01") == by_id(orders(1))
    assert rows(table.uri, version="audit") == by_id(orders(1, 3).rename_columns(renamed))
    assert rows(table.uri, version="main") == rows(table.uri) == by_id(orders(1, 2).rename_columns(renamed))
    with pytest.raises(InputError, match="unknown tag or branch 'audti'; did you mean 'audit'"):
        read(table.uri, version="audti")


def test_columns_go_by_id_through_renames_drops_and_widening(table):
    schema = pa.schema({"id": pa.int32(), "a": pa.string(), "b": pa.string(), "x": pa.float32(), "gone": pa.string()})
    schema = schema.append(pa.field("user", pa.struct({"name": pa.string(), "age": pa.int32()})))
    old = {"id": 1, "a": "a1", "b": "b1", "x": 1.1, "gone": "old", "user": {"name": "n", "age": 3}}
    table.append(pa.Table.from_pylist([old], schema))
    before = read(table.uri, select=["gone"])[2].fingerprint()
    table.table.update_schema().rename_column("a", "spare").delete_column("gone").commit()
    table.table.update_schema().rename_column("b", "a").add_column("gone", StringType()).commit()
    with table.table.update_schema() as change:
        change.rename_column("spare", "b").update_column("id", LongType()).update_column("x", DoubleType())
        change.rename_column("user.name", "called").update_column("user.age", LongType())
        change.add_column(("user", "city"), StringType())
    assert read(table.uri, select=["gone"])[2].fingerprint() != before
    new = {"id": 2**40, "a": "a2", "b": "b2", "x": 0.5, "gone": "new", "user": None}
    table.table.append(pa.Table.from_pylist([new], table.table.schema().as_arrow()))

    x = pa.scalar(1.1, pa.float32()).as_py()
    evolved = {"id": 1, "b": "a1", "a": "b1", "x": x, "gone": None, "user": {"called": "n", "age": 3, "city": None}}
    assert rows(table.uri) == table.scan() == [evolved, new]
    for where in ("a = 'b1'", "gone IS NULL", "id = 1", "x > 1.10000001"):
        assert rows(table.uri, where=where) == [evolved], where


def test_partitions_that_change(table):
    table.append(orders(1))
    table.table.update_spec().add_field("seen", DayTransform()).add_identity("city").commit()
    table.append(orders(2, 3))
    table.table.update_spec().remove_field("city").add_field("id", BucketTransform(2)).commit()
    table.append(orders(4))
    assert rows(table.uri) == table.scan() == by_id(orders(1, 2, 3, 4))
    result, filtered, source = read(table.uri, where="seen >= '2026-01-03' AND city = 'Zürich'")
    assert by_id(result) == [row for row in by_id(orders(3, 4)) if row["city"] == "Zürich"]
    assert (filtered, len(source.partitions())) == (350, 3)


def test_files_that_were_added_without_field_ids(table, tmp_path):
    table.create(orders(1).schema)
    pq.write_table(orders(1), tmp_path / "outside.parquet")
    table.table.add_files([str(tmp_path / "outside.parquet")])
    table.table.update_schema().rename_column("city", "town").commit()
    assert rows(table.uri) == table.scan() == by_id(orders(1).rename_columns({"city": "town"}))
    table.table.transaction().remove_properties("schema.name-mapping.default").commit_transaction()
    with pytest.raises(InputError, match="has no field ids"):
        read(table.uri)


def test_a_column_that_was_added_with_a_default(table):
    table.append(orders(1))
    with table.table.update_schema() as change:
        change.add_column("due", DateType(), default_value=date(2026, 2, 1))
        change.add_column("channel", StringType(), default_value="web")
    assert rows(table.uri, where="channel = 'web'") == table.scan()
    assert {(row["due"], row["channel"]) for row in rows(table.uri)} == {(date(2026, 2, 1), "web")}


def test_a_uuid_is_its_bytes(table):
    key = uuid.uuid4()
    table.append(pa.table({"id": [1], "key": pa.array([key.bytes], pa.uuid())}))
    assert rows(table.uri) == [{"id": 1, "key": key.bytes}]


def test_an_expired_snapshot_is_not_replaced_by_an_older_one(table):
    times = []
    versions = []
    for day in (1, 2, 3):
        table.append(orders(day))
        versions.append(int(table.version))
        times.append(datetime.now(UTC).isoformat())
        time.sleep(0.01)
    table.table.manage_snapshots().create_tag(versions[0], "kept").commit()
    table.table.maintenance.expire_snapshots().by_id(versions[1]).commit()
    for version in (versions[1], times[1]):
        with pytest.raises(InputError, match="or it has expired; give a"):
            read(table.uri, version=version)
    assert rows(table.uri, version="kept") == by_id(orders(1))
    assert rows(table.uri, version=times[2]) == by_id(orders(1, 2, 3))


def test_by_folder_the_newest_metadata_is_read_unless_it_is_in_doubt(table):
    table.append(orders(1))
    earlier = table.table.metadata_location
    table.append(orders(2))
    assert rows(earlier) == by_id(orders(1))
    assert read(table.uri)[2].notices == []
    assert "may be of a commit that failed" in read(table.folder)[2].notices[0]

    loser = Path(table.folder, "metadata", f"00002-{uuid.uuid4()}.metadata.json")
    shutil.copy(earlier, loser)
    with pytest.raises(InputError, match="may be the current metadata.*name it by its catalog"):
        read(table.folder)
    table.append(orders(3))
    assert rows(table.folder) == by_id(orders(1, 2, 3))

    table.catalog.drop_table("shop.orders")
    table.append(orders(4))
    with pytest.raises(InputError, match="may be the current metadata"):
        read(table.folder)
    assert rows(table.uri) == by_id(orders(4))


def test_lost_or_damaged_metadata_is_refused(table):
    table.append(orders(1))
    manifests = Path(table.table.current_snapshot().manifest_list)
    manifests.write_bytes(manifests.read_bytes()[:50])
    with pytest.raises(InputError, match="cannot read the manifests"):
        read(table.uri)
    manifests.unlink()
    with pytest.raises(InputError, match="has lost a manifest"):
        read(table.uri)
    Path(table.table.metadata_location).write_text('{"format-version": 9}')
    for uri in (table.uri, table.folder):
        with pytest.raises(InputError, match="cannot read"):
            read(uri)


def test_what_the_catalog_lacks_is_named(table):
    table.create(orders(1).schema)
    for uri, message in [
        (table.uri, "has no rows"),
        ("iceberg://lake/shop.order", "the catalog 'lake' has no table shop.order"),
        ("iceberg://laek/shop.orders", "did you mean 'lake'.*PYICEBERG_CATALOG__LAEK__URI"),
        ("iceberg://lake/orders", "must be like iceberg://CATALOG/NAMESPACE.TABLE"),
    ]:
        with pytest.raises(InputError, match=message):
            read(uri)


@pytest.fixture
def rest_token(table, monkeypatch):
    """The token of `rest`, a stand-in for a REST catalog on loopback, which serves the table."""
    token = uuid.uuid4().hex

    def answer(path, authorization):
        if authorization != f"Bearer {token}":
            error = {"message": f"{authorization} is not valid", "type": "NotAuthorizedException", "code": 401}
            return 401, {"error": error}
        if not path.startswith("/v1/namespaces/shop/tables/orders"):
            return 200, {"defaults": {}, "overrides": {}}
        location = table.table.metadata_location
        metadata = json.loads(Path(location).read_text())
        return 200, {"metadata-location": location, "metadata": metadata, "config": {"s3.secret-access-key": token}}

    with catalog_server(answer) as url:
        monkeypatch.setenv("PYICEBERG_CATALOG__REST__URI", url)
        monkeypatch.setenv("PYICEBERG_CATALOG__REST__TOKEN", token)
        yield token


def test_a_catalogs_token_is_in_no_artifact_and_no_compiled_pipeline(table, rest_token, tmp_path, monkeypatch):
    table.append(orders(1))
    file = tmp_path / "run/pipeline.yaml"
    file.parent.mkdir()
    file.write_text("{name: orders, source: 'iceberg://rest/shop.orders', label: late}")
    assert sum(shardline.run(file, until="ingest").steps["ingest"].rows.values()) == 100
    compiled = cli.shardline("compile", file, "--set", "root=s3://bucket/root", "-o", file.parent / "compiled.yaml")
    written = [path.read_bytes() for path in file.parent.rglob("*") if path.is_file()]
    written += [compiled.stderr.encode(), pickle.dumps(read("iceberg://rest/shop.orders")[2])]
    assert not any(rest_token.encode() in content for content in written)

    monkeypatch.setenv("PYICEBERG_CATALOG__REST__TOKEN", "planted")
    with pytest.raises(InputError, match=r"Bearer \*\*\* is not valid; check the settings of the catalog 'rest'"):
        read("iceberg://rest/shop.orders")


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ({"URI": "mystery://reader:{secret}@127.0.0.1:{port}/lake"}, 2),
        ({"URI": "sqlite:////nowhere/catalog.db?password={secret}"}, 2),
        ({"URI": "http://reader:{secret}@127.0.0.1:{port}/?token={secret}"}, 1),
        ({"URI": "http://127.0.0.1:{port}", "CREDENTIAL": "reader:{secret}"}, 1),
        ({"URI": "http://127.0.0.1:{port}", "TOKEN": "{secret}\nsecond line"}, 2),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_catalog_that_fails_tells_no_secret(settings, status, monkeypatch, caplog):
    secret = uuid.uuid4().hex
    for name, value in settings.items():
        monkeypatch.setenv(f"PYICEBERG_CATALOG__FAILING__{name}", value.format(secret=secret, port=free_port()))
    with pytest.raises(ShardlineError, match="from its catalog") as failure:
        read("iceberg://failing/shop.orders")
    assert failure.value.exit_status == status
    assert secret not in "".join(traceback.format_exception(failure.value)) + caplog.text
