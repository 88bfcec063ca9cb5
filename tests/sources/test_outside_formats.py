"""What a format from another package gets for its one `read` method, and what the contract suite catches."""

import gzip
import json
import struct

import pyarrow as pa
import pytest
from support import outside_formats as outside
from support.formats import read

import shardline
from shardline import InputError, registry
from shardline.formats.base import named_by
from shardline.sources.opening import open_source
from shardline.spec.source import SourceSettings
from shardline.testing.formats import FileFormatContract


def forget_plugins():
    for function in vars(registry).values():
        if hasattr(function, "cache_clear"):
            function.cache_clear()


@pytest.fixture
def install(tmp_path_factory, monkeypatch):
    """Installs formats as the package `outside`, in place of those of an earlier call."""
    metadata = tmp_path_factory.mktemp("site") / "outside.dist-info"
    metadata.mkdir()
    monkeypatch.syspath_prepend(metadata.parent)

    def installed(*formats, version="1"):
        lines = [f"{format.name} = {outside.__name__}:{format.__name__}" for format in formats]
        (metadata / "entry_points.txt").write_text("\n".join(["[shardline.file_formats]", *lines]))
        (metadata / "METADATA").write_text(f"Name: outside\nVersion: {version}\n")
        forget_plugins()

    installed(outside.Lines, outside.TextLines, outside.Trailer)
    yield installed
    forget_plugins()


pytestmark = pytest.mark.usefixtures("install")


def lines(*rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


class LinesContract(FileFormatContract):
    format = outside.Lines

    def save(self, table, path):
        path.write_text(lines(*table.to_pylist()))

    def append_bad_row(self, path):
        path.write_text(path.read_text() + "oops\n")


class TestTypedTables(LinesContract):
    pass


class TestTextTables(LinesContract):
    format = outside.TextLines


FAILING_CHECKS = {
    "test_it_is_installed_under_its_name": outside.LosesARow,
    "test_it_loads_without_a_data_library": outside.ImportsArrow,
    "test_its_keys_are_not_those_of_every_source": outside.TakesACommonKey,
    "test_it_recognises_its_own_files": outside.RecognisesNothing,
    "test_it_leaves_the_files_of_other_formats_alone": outside.RecognisesCsv,
    "test_it_gives_the_rows_that_were_saved": outside.LosesARow,
    "test_a_compressed_or_remote_file_gives_the_same_rows": outside.SeeksUnasked,
    "test_a_folder_takes_the_settings_of_every_source": outside.LosesARow,
    "test_a_bad_row_is_counted_and_named": outside.HidesBadRows,
    "test_its_source_can_be_sent_to_a_worker": outside.HoldsALock,
    "test_a_changed_file_is_not_taken_from_the_cache": outside.NeverChanges,
    "test_damage_is_never_a_crash": outside.CrashesOnDamage,
    "test_it_reads_what_it_writes": outside.WritesHalf,
}
ERRORS = {outside.SeeksUnasked: InputError, outside.HoldsALock: TypeError}


@pytest.mark.parametrize("name", [name for name in vars(FileFormatContract) if name.startswith("test_")])
def test_each_check_fails_on_a_wrong_format(install, tmp_path, name):
    contract = LinesContract()
    contract.format = FAILING_CHECKS[name]
    if "installed" not in name:
        install(contract.format)
    check = getattr(contract, name)
    arguments = [tmp_path] if "tmp_path" in check.__annotations__ else []
    with pytest.raises(ERRORS.get(contract.format, AssertionError)):
        check(*arguments)


def test_later_tables_and_files_widen_the_types(tmp_path):
    (tmp_path / "a.lines").write_text(lines({"n": 1, "note": None}, {"n": 2, "note": None}, {"n": 3, "note": True}))
    (tmp_path / "b.lines").write_text(lines({"note": False, "n": 0.5}))
    table = read(tmp_path, lines_per_table=1)
    assert table.schema == pa.schema({"n": pa.float64(), "note": pa.bool_()})
    assert table.to_pydict() == {"n": [1, 2, 3, 0.5], "note": [None, None, True, False]}


def test_text_beyond_the_sample_widens_its_column(tmp_path):
    (tmp_path / "a.text_lines").write_text(lines(*[{"n": "1"}] * 6000, {"n": "2.5"}))
    assert read(tmp_path, lines_per_table=1000)["n"].to_pylist() == [1] * 6000 + [2.5]


@pytest.mark.parametrize("extension", ["lines", "text_lines"])
def test_rejected_rows_have_their_own_numbers(convert, extension):
    content = lines("bad", {"n": "1"}, "bad", {"n": "x"}, {"n": "2"}, "bad", "bad", {"n": "y"}, {"n": "3"})
    table = convert(content, f"a.{extension}", types={"n": "int"}, max_bad_rows=6, lines_per_table=4, where="n > 1")
    assert table["n"].to_pylist() == [2, 3]
    assert convert.result.dropped == {"filtered": 1, "rejected": 6}
    with open(f"{convert.result.uri}.rejected.jsonl") as rejected:
        assert [json.loads(line)["row"] for line in rejected] == [1, 3, 4, 6, 7, 8]


@pytest.mark.parametrize("extension", ["lines", "text_lines"])
@pytest.mark.parametrize(
    ("second", "message"),
    [
        ('{"n": ', r"b\.\w+ is not a readable \w*lines file: Expecting value"),
        ('{"m": 1}', r"b\.\w+ does not have the columns of .*a\.\w+: it lacks 'n' and adds 'm'"),
    ],
)
def test_an_error_names_the_file(tmp_path, extension, second, message):
    (tmp_path / f"a.{extension}").write_text(lines({"n": 1}))
    (tmp_path / f"b.{extension}").write_text(second)
    with pytest.raises(InputError, match=message):
        read(tmp_path)


def test_a_file_of_bad_rows_is_refused_by_the_first(convert):
    with pytest.raises(InputError, match=r"a\.lines, row 1: it is no object; mend the row"):
        convert("bad\nbad\n", "a.lines")


def test_a_sample_goes_on_past_as_many_bad_rows_as_are_allowed(convert):
    assert len(convert("bad\n" * 6000 + lines({"n": 1}), "a.lines", max_bad_rows=6000)) == 1


def test_a_format_that_seeks_reads_a_compressed_file(tmp_path):
    (tmp_path / "a").write_bytes(gzip.compress(b"TRAILER" + struct.pack("<i", 3)))
    assert read(tmp_path).to_pydict() == {"n": [0, 1, 2]}


def test_its_keys_are_refused_for_other_formats(convert):
    with pytest.raises(InputError, match=r"source\.lines_per_table: does not apply to csv files"):
        convert("a\n1\n", lines_per_table=1)
    with pytest.raises(InputError, match=r"source\.sheet: does not apply to lines files"):
        convert(lines({"n": 1}), "a.lines", sheet="Data")
    assert len(convert(lines({"n": 1}), "a.lines", delimiter=";", fingerprint="none")) == 1


def test_what_is_no_table_is_the_fault_of_the_format(install, convert):
    install(outside.YieldsDicts)
    with pytest.raises(registry.PluginError, match="must yield Arrow tables and BadRows, not dict"):
        convert(lines({"n": 1}), "a.lines")


@pytest.mark.parametrize("format", [outside.Lines, outside.TextLines])
def test_another_version_of_the_package_reads_the_partitions_again(install, tmp_path, format):
    (tmp_path / f"a.{format.name}").write_text(lines({"n": 1}))
    identities = []
    for version in ("1", "1", "2"):
        install(format, version=version)
        (partition,) = open_source(SourceSettings(uri=str(tmp_path)), {}).partitions()
        identities.append(partition.identity)
    assert identities[0] == identities[1] != identities[2]


def test_the_settings_alone_may_name_it():
    assert named_by(SourceSettings(uri="s3://bucket/*.LINES.gz")) is outside.Lines
    assert named_by(SourceSettings(uri="a.lines", format="trailer")) is outside.Trailer
    assert named_by(SourceSettings(uri="folder/")) is None


def test_text_cells_are_known_for_such_and_a_doubtful_point_is_told(tmp_path):
    (tmp_path / "a.text_lines").write_text(lines({"x": "1.234"}, {"x": "2.500"}))
    source = open_source(SourceSettings(uri=str(tmp_path / "a.text_lines")), {})
    assert source.has_text_cells
    assert "the point in numbers like 1.234 was read as a decimal mark" in source.notices[0]
    assert not open_source(SourceSettings(uri=str(tmp_path / "a.text_lines"), decimal="."), {}).notices


@pytest.mark.parametrize("extension", ["lines", "text_lines"])
def test_invalid_text_is_named_by_file_and_column(tmp_path, monkeypatch, extension):
    table = pa.table({"word": pa.array([b"tea", b"caf\xe9"]).view(pa.string())})
    monkeypatch.setattr(outside.Lines, "read", staticmethod(lambda stream, settings: iter([table])))
    (tmp_path / f"a.{extension}").write_text("anything")
    with pytest.raises(InputError, match=r"a\.\w*lines.*: column 'word' has b'caf\\xe9', which is not valid UTF-8"):
        shardline.convert(tmp_path / f"a.{extension}", tmp_path / "out.parquet")
