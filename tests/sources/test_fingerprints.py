"""A local file's fingerprint follows every byte of it."""

import xxhash

from shardline.source_files.listing import list_files


def listed(path, content):
    path.write_bytes(content)
    (file,) = list_files(str(path))
    return file


def test_that_of_an_undivided_file_holds_its_plain_checksum(tmp_path):
    content = b"x\n" + b"1\n" * 300_000
    assert listed(tmp_path / "a.csv", content).fingerprint[-1] == xxhash.xxh3_128_hexdigest(content)


def test_each_byte_counts_in_a_file_that_is_scanned_in_ranges(tmp_path, monkeypatch):
    monkeypatch.setattr("shardline.source_files.file._SCAN_BLOCK", 4)
    monkeypatch.setattr("shardline.source_files.file._SCAN_RANGE", 8)
    content = b"a" * 27
    plain = listed(tmp_path / "a.csv", content)
    assert plain.is_known_ascii
    checksums = {plain.fingerprint[-1]}
    for place in range(len(content)):
        changed = listed(tmp_path / "a.csv", content[:place] + b"\xfc" + content[place + 1 :])
        assert not changed.is_known_ascii
        checksums.add(changed.fingerprint[-1])
    assert len(checksums) == len(content) + 1
