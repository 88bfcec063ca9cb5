"""What holds for every built-in file format: the public contract, and more that only they promise."""

import pickle

import pyarrow as pa
import pytest
from support.formats import SAVERS, read

from shardline import InputError
from shardline.formats.base import FILE_FORMATS
from shardline.sources.reader import Reader
from shardline.spec.source import SourceSettings
from shardline.testing.formats import FileFormatContract

TABLE = pa.table(
    {
        "city": [[None, "Zürich", "a, b", "東京"][n % 4] for n in range(200)],
        "n": range(-100, 100),
        "x": [None if n % 7 == 3 else n / 4 for n in range(200)],
    }
)
BAD_ROWS = {"csv": b'"a",1,2,3\n', "tsv": b'"a"\t1\t2\t3\n', "jsonl": b'{"n": }\n'}
# These libraries may abort the process on a damaged file, which no caller can catch.
MAY_ABORT = ("xls", "hdf5", "netcdf4")


def test_every_format_has_a_fixture():
    assert set(FILE_FORMATS) == set(SAVERS)


class TestBuiltIn(FileFormatContract):
    @pytest.fixture(
        autouse=True,
        params=[pytest.param((name, save), id=save.__name__) for name, savers in SAVERS.items() for save in savers],
    )
    def _choose(self, request):
        name, self.save = request.param
        self.format = FILE_FORMATS[name]
        if self.save.__name__ in MAY_ABORT:
            self.damage_trials = 0

    def file_name(self, stem):
        """With no extension, so that the content must tell the format."""
        return stem

    def append_bad_row(self, path):
        if self.save.__name__ not in BAD_ROWS:
            super().append_bad_row(path)
        path.write_bytes(path.read_bytes() + BAD_ROWS[self.save.__name__])

    def test_columns_are_matched_by_name(self, tmp_path):
        self.save(TABLE[:120], tmp_path / "a")
        self.save(TABLE[120:].select(["x", "n", "city"]), tmp_path / "b")
        assert read(tmp_path).to_pydict() == TABLE.to_pydict()
        assert read(tmp_path, select=["n", "city"]).to_pydict() == TABLE.select(["city", "n"]).to_pydict()

    def test_a_source_travels_without_its_list_of_files(self, tmp_path):
        self.save(TABLE, tmp_path / "data")
        reader = Reader.open(SourceSettings(uri=str(tmp_path / "data")), {})
        assert not hasattr(pickle.loads(pickle.dumps(reader)).source, "files")

    def test_a_cut_file_is_refused_by_name(self, tmp_path, convert):
        self.save(TABLE, tmp_path / "data")
        data = (tmp_path / "data").read_bytes()
        end = data.rindex(b'"', 0, -3) if self.format.name == "csv" else len(data) * 2 // 3 + 1
        with pytest.raises(InputError, match="broken"):
            convert(data[:end], "broken")

    def test_a_file_of_zeros_is_refused(self, tmp_path):
        self.save(TABLE[:20], tmp_path / "data")
        data = (tmp_path / "data").read_bytes()
        (tmp_path / "data").write_bytes(data[:12] + bytes(len(data)))
        with pytest.raises(InputError):
            read(tmp_path / "data")
