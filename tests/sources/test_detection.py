"""Detection guesses and revises. A reader obeys its settings, and only reports what does not fit them."""

import gzip
import pickle

import pyarrow as pa
import pytest

from shardline.detection import text_dialect, text_files
from shardline.detection.column_types import ColumnTypes, detect_whole_column
from shardline.formats.csv import sampler
from shardline.formats.documents import source as document_source
from shardline.sources.opening import open_source
from shardline.spec.source import SourceSettings
from shardline.tables.source import ReadLog, detected_settings, had_text_cells, revised_source

SETTINGS = SourceSettings(uri="rows.csv")
ROWS = 20_000


def opened(path, **settings):
    return open_source(SourceSettings(uri=str(path), **settings), {})


@pytest.fixture
def every_file_is_long(monkeypatch):
    """No footer is then looked for before the file has been read."""
    monkeypatch.setattr(text_dialect, "_HEAD", 200)
    monkeypatch.setattr(text_files, "_SAMPLE", 200)
    monkeypatch.setattr(sampler, "_SHORT_FILE", 0)
    monkeypatch.setattr(sampler, "_SHORT_STREAM", 0)


def table_ending_in(last_line):
    return ("name,count,price\n" + "pen,1,2\n" * ROWS + last_line + "\n").encode()


@pytest.mark.usefixtures("every_file_is_long")
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_total_at_the_end_of_a_long_file_is_skipped_and_changes_no_type(convert, pack):
    table = convert(pack(table_ending_in(f"Total,{ROWS},2.0")), partition_size="50KB")
    assert len(table) == ROWS
    assert table.schema.field("price").type == pa.int64()
    (notice,) = convert.result.notices
    assert f"1 line below its table, skipped: 'Total,{ROWS},2.0'" in notice


@pytest.mark.usefixtures("every_file_is_long")
def test_a_last_row_of_a_long_file_that_is_only_called_total_is_kept(convert):
    assert convert(table_ending_in("Total,7,9"), partition_size="50KB")["count"].to_pylist() == [1] * ROWS + [7]
    (notice,) = convert.result.notices
    assert "was kept as it is not the sum of the rows above" in notice


@pytest.mark.usefixtures("every_file_is_long")
@pytest.mark.parametrize(("settings", "changed"), [({}, [False, False, False, True]), ({"skip_footer": 0}, None)])
def test_a_late_total_changes_only_the_last_partition_unless_a_setting_keeps_it(tmp_path, settings, changed):
    (tmp_path / "rows").write_bytes(table_ending_in(f"Total,{ROWS},2"))
    source = opened(tmp_path / "rows", partition_size="50KB", **settings)
    logs = [ReadLog(0) for _ in source.partitions()]
    batches = [batch for pair in zip(source.partitions(), logs, strict=True) for batch in source.read(*pair)]
    assert sum(len(batch.table) for batch in batches) == ROWS + 1
    revision = revised_source(source, [log.observations for log in logs])
    if changed is None:
        assert revision is None
    else:
        pairs = zip(source.partitions(), revision.partitions(), strict=True)
        assert [before.identity != after.identity for before, after in pairs] == changed


@pytest.mark.parametrize(("late", "kind", "wider"), [("1.5", "float", pa.float64()), ("007", "padded", pa.string())])
def test_a_reader_reports_a_value_that_does_not_fit_and_detection_widens(late, kind, wider):
    types = ColumnTypes.detect(pa.table({"n": ["1", "2"]}), SETTINGS)
    log = ReadLog(0)
    assert types.text_columns.convert(pa.table({"n": ["3", late]}), log) is None
    assert log.observations == {"misfits": {"n": [kind]}}
    assert types.revised([log.observations]).text_columns.schema.types == [wider]


def test_a_declared_type_is_never_revised():
    types = ColumnTypes.detect(pa.table({"n": ["1"]}), SourceSettings(uri="rows.csv", types={"n": "int"}))
    log = ReadLog(5)
    converted = types.text_columns.convert(pa.table({"n": ["3", "1.5"]}), log)
    assert [(cell.row, cell.column) for cell in converted.bad_cells] == [(1, "n")]
    assert types.revised([log.observations]) is None


@pytest.mark.parametrize(("values", "kind"), [(["1", "2"], "int"), (["1"] * 99 + ["x"], "string"), ([""], "string")])
def test_a_whole_column_gets_a_type_that_all_its_values_fit(values, kind):
    assert detect_whole_column(pa.table({"key": values}), SETTINGS).kind == kind


def test_a_notice_about_an_empty_file_outlasts_a_revision(convert, tmp_path, monkeypatch):
    monkeypatch.setattr(document_source, "SAMPLE", 10)
    (tmp_path / "rows").mkdir()
    (tmp_path / "rows/a.jsonl").write_text('{"n": 1}\n' * 20 + '{"n": 1, "late": 2}\n')
    (tmp_path / "rows/b.jsonl").touch()
    assert convert(tmp_path / "rows").column_names == ["n", "late"]
    assert convert.result.notices == [f"{tmp_path}/rows/b.jsonl is empty"]


@pytest.mark.parametrize(("text", "has_text_cells"), [("a,b\n1,2\n", True), ('{"a": 1}\n{"a": 2}\n', False)])
def test_a_table_of_text_cells_says_so_and_its_stored_answers_agree(tmp_path, text, has_text_cells):
    (tmp_path / "rows").write_text(text)
    source = opened(tmp_path / "rows")
    assert source.has_text_cells is has_text_cells
    assert had_text_cells(None, detected_settings(source)) is has_text_cells


def test_what_travels_to_a_worker_does_not_grow_with_the_number_of_files(tmp_path):
    for number in range(50):
        (tmp_path / f"{number:02}.csv").write_text("a,b\n1,2\n")
    assert len(pickle.dumps(opened(tmp_path))) == len(pickle.dumps(opened(tmp_path / "00.csv")))
