"""XML files as a source: detection says how they are written, and the parser is made from that."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from shardline.detection import xml_records
from shardline.detection.documents import DocumentDetection, Syntax
from shardline.detection.encoding import DetectedEncodings, detect_xml_encoding
from shardline.errors import SettingError, unknown
from shardline.formats.documents.settings import DocumentSettings
from shardline.formats.documents.source import SAMPLE, DocumentSource, first_records
from shardline.formats.xml.parser import NoSuchElement, XmlParser
from shardline.formats.xml.walking import Outline
from shardline.source_files.file import SourceFile
from shardline.spec.source import SourceSettings
from shardline.tables.layouts import Encodings

_OUTLINED_FILES = 10


def open_xml(files: Sequence[SourceFile], settings: SourceSettings) -> DocumentSource:
    given = settings.part(DocumentSettings)
    text = DetectedEncodings.of(files, given.encoding, detect_xml_encoding)
    path, path_notices = (given.records, []) if given.records else _detect_path(files, text.encodings)
    parser = XmlParser(text.encodings, path)
    if given.records and len(files) == 1:
        sample = _records_at_given_path(parser, files[0])
    else:
        sample = first_records(parser, files)
    syntax = Syntax({"records": path} | text.answers, [*path_notices, *text.notices], all_text=True)
    return DocumentSource(parser, DocumentDetection.detect(files, settings, syntax, sample))


def _detect_path(files: Sequence[SourceFile], encodings: Encodings) -> tuple[str, list[str]]:
    counts: Counter[tuple[str, ...]] = Counter()
    structured = set()
    for file in files[:_OUTLINED_FILES]:
        outline = Outline(file, encodings.of(file), SAMPLE)
        counts += outline.counts
        structured |= outline.structured
    return xml_records.detect_path(counts, structured, files[0])


def _records_at_given_path(parser: XmlParser, file: SourceFile) -> list[dict[str, Any]]:
    """The first records. If a lone file has none, the setting is to blame."""
    with suppress(NoSuchElement):
        sample = first_records(parser, [file])
        if sample:
            return sample
    paths = Outline(file, parser.encodings.of(file), SAMPLE).counts
    raise SettingError(("source", "records"), unknown("element", parser.path, map("/".join, paths)))
