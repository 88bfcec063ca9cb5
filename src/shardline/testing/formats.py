"""What holds for every file format."""

import bz2
import gzip
import lzma
import pickle
import sys
import uuid
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import shardline
from shardline.errors import InputError
from shardline.formats.base import FILE_FORMATS, FileFormat, by_priority, writers
from shardline.source_files.listing import list_files
from shardline.sources.opening import open_source
from shardline.spec.source import SourceSettings
from shardline.tables.source import ReadLog, ReadStopped, Source, revised_source
from shardline.testing.imports import data_libraries_loaded_by

__all__ = ["FileFormatContract"]

_CITIES = [None, "Zürich", "a, b", "東京"]
_TABLE = pa.table(
    {
        "city": [_CITIES[row % len(_CITIES)] for row in range(200)],
        "n": range(-100, 100),
        "x": [None if row % 7 == 3 else row / 4 for row in range(200)],
    }
)
_DAMAGED_BYTES = 3


class FileFormatContract:
    """Subclass it as `TestMine`, set `format`, and define `save`. The format must be installed.

    The tables that `save` gets have the columns `city` (text of up to 6 characters), `n` (integers from -100 to 99)
    and `x` (floats like 49.75). `city` and `x` have missing values.
    """

    format: type[FileFormat]
    settings: ClassVar[Mapping[str, Any]] = {}
    """The keys of `source` that the saved files need."""
    damage_trials = 25
    """How many files with random bytes changed are read. Set it to 0 if the library may abort the process."""

    def save(self, table: pa.Table, path: Path) -> None:
        """Write the table as a file of the format, without the help of the code under test."""
        raise NotImplementedError

    def append_bad_row(self, path: Path) -> None:
        """Add a row that the format rejects to the end of a saved file. Leave this out if no row can be bad."""
        pytest.skip("the format has no bad rows")

    def file_name(self, stem: str) -> str:
        """A name under which the format recognises a file."""
        return f"{stem}.{self.format.extensions[0]}" if self.format.extensions else stem

    def test_it_is_installed_under_its_name(self) -> None:
        assert FILE_FORMATS.get(self.format.name) is self.format, "no entry point in shardline.file_formats names it"

    def test_it_loads_without_a_data_library(self) -> None:
        loaded = data_libraries_loaded_by(self.format.__module__)
        assert not loaded, f"a scheduler lacks {loaded}; import them inside `read`, or use `shardline.plugins.pa`"

    def test_its_keys_are_not_those_of_every_source(self) -> None:
        assert not self.format.Settings.model_fields.keys() & SourceSettings.model_fields.keys()

    def test_it_recognises_its_own_files(self, tmp_path: Path) -> None:
        assert _recognised_as(self._saved(tmp_path)) is self.format

    def test_it_leaves_the_files_of_other_formats_alone(self, tmp_path: Path) -> None:
        pyarrow.csv.write_csv(_TABLE, tmp_path / "other.csv")
        pq.write_table(_TABLE, tmp_path / "other.parquet")
        (tmp_path / "other.json").write_text('{"n": 1}\n')
        for name in ("csv", "parquet", "json"):
            assert _recognised_as(tmp_path / f"other.{name}").name == name

    def test_it_gives_the_rows_that_were_saved(self, tmp_path: Path) -> None:
        path = self._saved(tmp_path)
        _assert_same_rows(self._read(path), _TABLE)
        _assert_same_rows(self._read(path, partition_size=700), _TABLE)

    def test_a_compressed_or_remote_file_gives_the_same_rows(self, tmp_path: Path) -> None:
        data = self._saved(tmp_path).read_bytes()
        packed = {
            "gz": gzip.compress(data),
            "bz2": bz2.compress(data),
            "xz": lzma.compress(data),
            "zst": pa.compress(data, "zstd", asbytes=True),
        }
        for suffix, content in packed.items():
            path = tmp_path / f"{self.file_name('packed')}.{suffix}"
            path.write_bytes(content)
            _assert_same_rows(self._read(path), _TABLE)

        with zipfile.ZipFile(tmp_path / "packed.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"folder/{self.file_name('data')}", data)
        _assert_same_rows(self._read(tmp_path / "packed.zip"), _TABLE)

        remote = f"memory://{uuid.uuid4().hex}/{self.file_name('data')}"
        fsspec.filesystem("memory").pipe_file(remote, data)
        _assert_same_rows(self._read(remote), _TABLE)

    def test_a_folder_takes_the_settings_of_every_source(self, tmp_path: Path) -> None:
        self._saved(tmp_path / "parts/part=1", _TABLE[:120])
        self._saved(tmp_path / "parts/part=2", _TABLE[120:])
        (tmp_path / "parts/_SUCCESS").touch()
        settings = {
            "select": ["n", "city", "part"],
            "types": {"n": "string"},
            "null_values": ["a, b"],
            "where": "n <> '5'",
        }
        result = shardline.convert(tmp_path / "parts", tmp_path / "out.parquet", set={**self.settings, **settings})

        expected = []
        for index, row in enumerate(_TABLE.to_pylist()):
            city = None if row["city"] == "a, b" else row["city"]
            if row["n"] != 5:
                expected.append({"city": city, "n": str(row["n"]), "part": 1 if index < 120 else 2})
        assert pq.read_table(tmp_path / "out.parquet").to_pylist() == expected
        assert result.dropped == {"filtered": 1, "rejected": 0}

    def test_a_bad_row_is_counted_and_named(self, tmp_path: Path) -> None:
        path = self._saved(tmp_path)
        self.append_bad_row(path)
        result = shardline.convert(path, tmp_path / "out.parquet", set={**self.settings, "max_bad_rows": 1})
        assert result.rows == len(_TABLE)
        assert result.dropped == {"filtered": 0, "rejected": 1}
        with pytest.raises(InputError, match=path.name):
            shardline.convert(path, tmp_path / "refused.parquet", set=dict(self.settings))

    def test_its_source_can_be_sent_to_a_worker(self, tmp_path: Path) -> None:
        source = self._open(self._saved(tmp_path))
        sent_source, sent_partition = pickle.loads(pickle.dumps((source, source.partitions()[0])))
        assert sum(len(batch.table) for batch in sent_source.read(sent_partition, ReadLog(limit=0))) == len(_TABLE)

    def test_a_changed_file_is_not_taken_from_the_cache(self, tmp_path: Path) -> None:
        before = self._open(self._saved(tmp_path))
        fingerprint = before.fingerprint()
        identities = [partition.identity for partition in before.partitions()]
        after = self._open(self._saved(tmp_path, _TABLE[::-1]))
        assert after.fingerprint() != fingerprint
        for partition in after.partitions():
            assert partition.identity is None or partition.identity not in identities

    def test_damage_is_never_a_crash(self, tmp_path: Path) -> None:
        path = self._saved(tmp_path, _TABLE[:20])
        data = path.read_bytes()
        random = np.random.default_rng(0)
        crashes = []
        for _ in range(self.damage_trials):
            damaged = np.frombuffer(data, np.uint8).copy()
            damaged[random.integers(len(data), size=_DAMAGED_BYTES)] = random.integers(256, size=_DAMAGED_BYTES)
            path.write_bytes(damaged.tobytes())
            try:
                _read_whole(self._open(path))
            except InputError:
                continue
            except Exception as error:
                crashes.append(repr(error))
        assert not crashes, "list in `content_errors` what a damaged file raises"

    def test_it_reads_what_it_writes(self, tmp_path: Path) -> None:
        extensions = [extension for extension, format in writers().items() if format is self.format]
        if not extensions:
            pytest.skip("the format is only read")
        pq.write_table(_TABLE, tmp_path / "rows")
        written = tmp_path / f"written.{extensions[0]}"
        shardline.convert(tmp_path / "rows", written)
        _assert_same_rows(self._read(written), _TABLE)

    def _saved(self, folder: Path, table: pa.Table = _TABLE) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / self.file_name("data")
        self.save(table, path)
        return path

    def _open(self, uri: Path | str, **settings: Any) -> Source[Any]:
        return open_source(SourceSettings(uri=str(uri), **self.settings, **settings), {})

    def _read(self, uri: Path | str, **settings: Any) -> pa.Table:
        table, rejected = _read_whole(self._open(uri, **settings))
        assert rejected == 0
        return table


def _read_whole(source: Source[Any]) -> tuple[pa.Table, int]:
    """The rows, and how many were rejected. As in a run, they are read again until nothing is revised."""
    while True:
        tables = [source.schema.empty_table()]
        logs = []
        for partition in source.partitions():
            log = ReadLog(limit=sys.maxsize)
            with suppress(ReadStopped):
                tables += [batch.table for batch in source.read(partition, log)]
            logs.append(log)
        revision = revised_source(source, [log.observations for log in logs])
        if revision is None:
            rows = pa.concat_tables(table.cast(source.schema) for table in tables)
            return rows, sum(len(log.rejections) for log in logs)
        source = revision


def _assert_same_rows(actual: pa.Table, expected: pa.Table) -> None:
    assert actual.to_pydict() == expected.to_pydict()


def _recognised_as(path: Path) -> type[FileFormat]:
    (file,) = list_files(str(path))
    return next(format for format in by_priority() if format().recognises(file))
