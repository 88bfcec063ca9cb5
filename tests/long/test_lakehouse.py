"""Tables that only Spark can write, read as Spark itself reads them."""

import itertools
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.lakehouse import by_id, read, rows
from support.programs import maven, pypi, unavailable

import shardline
from shardline import InputError

JARS = Path(__file__).parents[1] / "support/spark_tables/table-formats.xml"
DELETING = {
    "delta vectors": ("delta", {"delta.enableDeletionVectors": "true"}),
    "delta vectors, by field id": ("delta", {"delta.enableDeletionVectors": "true", "delta.columnMapping.mode": "id"}),
    "iceberg 1, copy on write": ("iceberg", {"format-version": "1"}),
    "iceberg 2, a delete file for each file": ("iceberg", {"format-version": "2", "write.delete.granularity": "file"}),
    "iceberg 2, shared delete files": ("iceberg", {"format-version": "2", "write.delete.granularity": "partition"}),
    "iceberg 3, vectors": ("iceberg", {"format-version": "3"}),
}
MERGE_ON_READ = {f"write.{change}.mode": "merge-on-read" for change in ("delete", "update", "merge")}
COLUMNS = "id BIGINT, day DATE, seen TIMESTAMP, city STRING, late BOOLEAN"


def day(number, count=3000):
    """SQL for a day's rows, whose ids start at 10,000 times its number."""
    return f"""
        SELECT id, DATE '2026-01-0{number}', timestamp_micros(1767225600000750 + id * 1000),
               'city ' || id % 7, id % 3 = 0
        FROM range({number}0000, {number}0000 + {count}, 1, 2)"""


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    if not shutil.which("java"):
        unavailable("Spark needs java on the PATH")
    folder = tmp_path_factory.mktemp("spark")
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        # The tables are tiny, so compiling queries well takes longer than running them.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.codegen.wholeStage": "false",
        "spark.driver.extraClassPath": f"{maven(JARS)}/*",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension,"
        "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.lake.type": "hadoop",
        "spark.sql.catalog.lake.warehouse": f"file:{folder}/iceberg",
        "spark.sql.catalog.lake.cache-enabled": "false",
        "spark.sql.warehouse.dir": f"{folder}/delta",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.databricks.delta.retentionDurationCheck.enabled": "false",
        # Small row groups, so that deletes fall into several.
        "spark.hadoop.parquet.block.size": "8192",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(pypi("delta-spark==4.0.0", "pyspark==4.0.1", "py4j==0.10.9.9"))
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.delenv("SPARK_HOME", raising=False)
        from pyspark.sql import SparkSession

        session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
        session.folder = folder
        yield session
        java = session.sparkContext._gateway.proc
        session.stop()
        java.terminate()
        java.wait()


class Table:
    numbers = itertools.count()

    def __init__(self, spark, format, columns, properties={}, partitioned_by=None):
        self.spark = spark
        name = f"t{next(self.numbers)}"
        self.name = name if format == "delta" else f"lake.shop.{name}"
        self.uri = spark.folder / format / (name if format == "delta" else f"shop/{name}")
        if format == "iceberg":
            on_read = MERGE_ON_READ if properties.get("format-version") != "1" else {}
            properties = {"write.parquet.row-group-size-bytes": "8192"} | on_read | properties
        listed = ", ".join(f"'{key}' = '{value}'" for key, value in ({"made-by": "test"} | properties).items())
        partitions = f"PARTITIONED BY ({partitioned_by})" if partitioned_by else ""
        self.run(f"CREATE TABLE $t ({columns}) USING {format} {partitions} TBLPROPERTIES ({listed})")

    def run(self, *statements):
        for statement in statements:
            self.spark.sql(statement.replace("$t", self.name)).collect()

    def selected(self, clause=""):
        """What Spark reads."""
        return by_id(self.spark.sql(f"SELECT * FROM {self.name} {clause}").toArrow())


@pytest.mark.parametrize(("format", "properties"), DELETING.values(), ids=DELETING)
def test_deletes_updates_and_merges(spark, format, properties, tmp_path):
    table = Table(spark, format, COLUMNS, properties, "day")
    table.run(f"INSERT INTO $t {day(1)} UNION ALL {day(2)}", f"INSERT INTO $t {day(1, 3100)} WHERE id >= 13000")
    first = read(table.uri)[2].version.version
    table.run(
        "DELETE FROM $t WHERE id % 5 = 0",
        "UPDATE $t SET city = 'moved' WHERE id BETWEEN 12900 AND 13050",
        """MERGE INTO $t USING (SELECT id AS key FROM range(20000, 21000)) ON id = key
           WHEN MATCHED AND id % 2 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET late = NULL""",
    )
    expected = table.selected()
    result, _, source = read(table.uri, partition_size=4000)
    assert by_id(result) == expected
    assert source.notices == []
    assert any(part.data_file.deletes for part in source.partitions()) == (properties.get("format-version") != "1")
    assert rows(table.uri, version=first) == table.selected(f"VERSION AS OF {first}")
    for where in ("id BETWEEN 11000 AND 11200", "day = '2026-01-02' AND city = 'city 3'", "city = 'moved'"):
        result, filtered, _ = read(table.uri, where=where)
        assert by_id(result) == table.selected(f"WHERE {where}"), where
        assert len(result) + filtered == len(expected), where

    def ingest():
        pipeline = {"name": "orders", "source": str(table.uri), "label": "late"}
        return shardline.run(pipeline, root=tmp_path, until="ingest").steps["ingest"]

    before = ingest().manifest.details["partitions"]
    table.run(f"INSERT INTO $t {day(3)}")
    assert ingest().manifest.details["reused_partitions"] == before
    table.run("DELETE FROM $t WHERE id = 21001")
    assert by_id(pa.concat_tables(map(pq.read_table, Path(ingest().uri).glob("*/*.parquet")))) == table.selected()


@pytest.mark.parametrize(
    ("format", "properties"),
    [
        ("delta", {"delta.columnMapping.mode": "name", "delta.enableTypeWidening": "true"}),
        ("delta", {"delta.columnMapping.mode": "id", "delta.enableTypeWidening": "true"}),
        ("delta", {"delta.enableTypeWidening": "true"}),
        ("iceberg", {}),
    ],
    ids=["delta by name", "delta by id", "delta that gains a mapping", "iceberg"],
)
def test_columns_that_change(spark, format, properties):
    nested = "user STRUCT<name: STRING, age: INT>, items ARRAY<STRUCT<n: INT>>, tags MAP<STRING, STRUCT<n: INT>>"
    columns = f"id INT, part STRING, a STRING, b STRING, x FLOAT, price DECIMAL(5, 2), gone STRING, {nested}"
    table = Table(spark, format, columns, properties, "part")
    table.run(
        """INSERT INTO $t VALUES
           (1, 'p/1 %', 'a1', 'b1', 1.1, 1.25, 'old', ('n', 3), array(struct(1), NULL), map('k', struct(2))),
           (2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)"""
    )
    first = read(table.uri)[2].version.version
    if format == "delta" and "delta.columnMapping.mode" not in properties:
        table.run("ALTER TABLE $t SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')")
    table.run(
        "ALTER TABLE $t RENAME COLUMN a TO spare",
        "ALTER TABLE $t RENAME COLUMN b TO a",
        "ALTER TABLE $t RENAME COLUMN spare TO b",
        "ALTER TABLE $t RENAME COLUMN part TO region",
        "ALTER TABLE $t RENAME COLUMN user.name TO called",
        "ALTER TABLE $t DROP COLUMN gone",
        "ALTER TABLE $t ADD COLUMNS (gone STRING, user.city STRING, items.element.note STRING)",
        "ALTER TABLE $t ALTER COLUMN id TYPE BIGINT",
        "ALTER TABLE $t ALTER COLUMN x TYPE DOUBLE",
        "ALTER TABLE $t ALTER COLUMN price TYPE DECIMAL(12, 2)",
        "ALTER TABLE $t ALTER COLUMN user.age TYPE BIGINT",
        """INSERT INTO $t VALUES
           (5000000000, 'p2', 'b3', 'a3', 0.5, 1234567890.12, ('m', 4, 'c'), array((2, 'z')), map(), 'new')""",
    )
    assert rows(table.uri) == table.selected()
    assert rows(table.uri, version=first) == table.selected(f"VERSION AS OF {first}")
    for where in ("a = 'b1'", "region = 'p/1 %'", "x > 1.10000001", "id = 1"):
        assert [row["id"] for row in rows(table.uri, where=where)] == [1], where
    assert len(read(table.uri, where="a = 'b1'")[2].partitions()) < 3


def test_delta_times_and_wider_kinds_of_number(spark):
    columns = "id INT, at TIMESTAMP, local TIMESTAMP_NTZ, day DATE, small SMALLINT, whole INT, text STRING"
    table = Table(spark, "delta", columns, {"delta.enableTypeWidening": "true"}, "local")
    table.run(
        f"""INSERT INTO $t VALUES
           (1, '2026-01-01 00:00:00.000750', '2026-01-01 08:00:00.5', '2026-01-02', 1, 2, '{"x" * 32}😀'),
           (2, '9999-12-31 23:59:59.999999', NULL, NULL, NULL, NULL, NULL)""",
        "ALTER TABLE $t ALTER COLUMN day TYPE TIMESTAMP_NTZ",
        "ALTER TABLE $t ALTER COLUMN small TYPE DOUBLE",
        "ALTER TABLE $t ALTER COLUMN whole TYPE DECIMAL(12, 2)",
    )
    assert rows(table.uri) == table.selected()
    for where in ("\"at\" = '2026-01-01 00:00:00.000750+00'", "day > '2026-01-01'", f"text = '{'x' * 32}😀'"):
        assert [row["id"] for row in rows(table.uri, where=where)] == [1], where


@pytest.mark.parametrize("policy", ["classic", "v2"])
def test_delta_checkpoints_and_times_in_commits(spark, policy):
    properties = {"delta.checkpointPolicy": policy, "delta.checkpointInterval": "2"}
    properties |= {"delta.enableInCommitTimestamps": "true", "delta.enableDeletionVectors": "true"}
    table = Table(spark, "delta", COLUMNS, properties)
    spark.conf.set("spark.databricks.delta.checkpoint.partSize", "1")
    table.run(f"INSERT INTO $t {day(1)}", "DELETE FROM $t WHERE id % 9 = 0", f"INSERT INTO $t {day(2)}")
    spark.conf.unset("spark.databricks.delta.checkpoint.partSize")
    for version in (1, 2, 3):
        committed = read(table.uri, version=version)[2].version.committed
        assert rows(table.uri, version=committed) == table.selected(f"TIMESTAMP AS OF '{committed}'")
    expected = table.selected()
    (table.uri / f"_delta_log/{0:020}.json").unlink()
    assert rows(table.uri) == expected


def test_a_shallow_clone_and_a_vacuumed_or_damaged_deletion_vector(spark):
    table = Table(spark, "delta", COLUMNS, {"delta.enableDeletionVectors": "true"}, "city")
    table.run(f"INSERT INTO $t {day(1, 50)}", "DELETE FROM $t WHERE id = 10001", "CREATE TABLE cloned SHALLOW CLONE $t")
    assert rows(spark.folder / "delta/cloned") == table.selected()

    table.run("DELETE FROM $t WHERE id = 10008", "VACUUM $t RETAIN 0 HOURS")
    assert rows(table.uri) == table.selected()
    with pytest.raises(InputError, match="version 2 of .* has lost the deletes of"):
        read(table.uri, version=2)
    (vector,) = table.uri.rglob("deletion_vector_*.bin")
    vector.write_bytes(vector.read_bytes()[:-5] + b"\xff" + vector.read_bytes()[-4:])
    with pytest.raises(InputError, match="is damaged: its size or checksum is wrong"):
        read(table.uri)


def test_a_variant_column_can_be_left_out(spark):
    table = Table(spark, "delta", "id INT, payload VARIANT")
    table.run("""INSERT INTO $t SELECT 1, parse_json('{"a": 1}')""")
    assert rows(table.uri, select=["id"]) == [{"id": 1}]
    assert set(rows(table.uri)[0]["payload"]) == {"metadata", "value"}


def test_iceberg_partitions_that_change_with_tags_branches_and_expiry(spark):
    table = Table(spark, "iceberg", COLUMNS, {}, "days(seen)")
    table.run(f"INSERT INTO $t {day(1)}")
    first = read(table.uri)[2].version
    table.run(
        "ALTER TABLE $t ADD PARTITION FIELD city",
        f"INSERT INTO $t {day(2)}",
        "ALTER TABLE $t CREATE TAG checked",
        "ALTER TABLE $t CREATE BRANCH audit",
        "ALTER TABLE $t REPLACE PARTITION FIELD city WITH bucket(2, id)",
        f"INSERT INTO $t.branch_audit {day(3)}",
        "DELETE FROM $t WHERE id % 4 = 1",
        "ALTER TABLE $t RENAME COLUMN late TO delayed",
    )
    assert rows(table.uri) == table.selected()
    for name in ("checked", "audit"):
        assert rows(table.uri, version=name) == table.selected(f"VERSION AS OF '{name}'")
    assert rows(table.uri, version=first.committed) == table.selected(f"TIMESTAMP AS OF '{first.committed}'")
    table.run("CALL lake.system.expire_snapshots('$t', TIMESTAMP '2999-01-01')")
    for version in (first.version, first.committed):
        with pytest.raises(InputError, match="or it has expired"):
            read(table.uri, version=version)


def test_equality_deletes_are_refused_until_the_table_is_compacted(spark, tmp_path):
    table = Table(spark, "iceberg", COLUMNS)
    table.run(f"INSERT INTO $t {day(1, 50)}")
    first = read(table.uri)[2].version.version
    # Flink writes such files. Spark only reads them.
    keys = pa.schema([pa.field("id", pa.int64(), metadata={"PARQUET:field_id": "1"})])
    pq.write_table(pa.table({"id": [10007]}, keys), tmp_path / "deletes.parquet")
    iceberg = spark._jvm.org.apache.iceberg
    java_table = iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, table.name)
    field_ids = spark.sparkContext._gateway.new_array(spark._jvm.int, 1)
    field_ids[0] = 1
    file = iceberg.FileMetadata.deleteFileBuilder(java_table.spec()).ofEqualityDeletes(field_ids).withRecordCount(1)
    file.withPath(f"{tmp_path}/deletes.parquet").withFileSizeInBytes((tmp_path / "deletes.parquet").stat().st_size)
    java_table.newRowDelta().addDeletes(file.build()).commit()
    assert len(table.selected()) == 49

    with pytest.raises(InputError, match="has equality deletes.*rewrite_data_files"):
        read(table.uri)
    assert len(rows(table.uri, version=first)) == 50
    table.run("CALL lake.system.rewrite_data_files(table => '$t', options => map('rewrite-all', 'true'))")
    assert rows(table.uri) == table.selected()


def test_iceberg_files_of_another_format_are_refused(spark):
    table = Table(spark, "iceberg", COLUMNS, {"write.format.default": "orc"})
    table.run(f"INSERT INTO $t {day(1, 5)}")
    with pytest.raises(InputError, match="has ORC files"):
        read(table.uri)


def test_the_folder_of_a_streaming_query_is_refused(spark, tmp_path):
    spark.range(5).write.parquet(f"{tmp_path}/in")
    stream = spark.readStream.schema("id BIGINT").parquet(f"{tmp_path}/in").writeStream.trigger(availableNow=True)
    stream.option("checkpointLocation", f"{tmp_path}/state").start(f"{tmp_path}/out", "parquet").awaitTermination()
    assert len(rows(tmp_path / "in")) == 5
    with pytest.raises(InputError, match="Spark streaming sink"):
        read(tmp_path / "out")
