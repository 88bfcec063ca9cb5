"""JSON files as a source: detection says how they are written, and so which parser reads them."""

from collections.abc import Sequence

from shardline.detection import json_records
from shardline.detection.documents import DocumentDetection, Syntax
from shardline.detection.encoding import DetectedEncodings, detect_encoding
from shardline.formats.documents.parser import RecordParser
from shardline.formats.documents.settings import DocumentSettings
from shardline.formats.documents.source import DocumentSource, first_records
from shardline.formats.json import tables
from shardline.formats.json.parser import JsonDocumentParser, JsonLinesParser, open_values
from shardline.source_files.file import SourceFile
from shardline.spec.source import SourceSettings


def open_json(files: Sequence[SourceFile], settings: SourceSettings) -> DocumentSource:
    given = settings.part(DocumentSettings)
    text = DetectedEncodings.of(files, given.encoding, detect_encoding)
    path = given.records
    path_notices: list[str] = []
    parser: RecordParser
    if path is None and json_records.are_json_lines(files, text.encodings):
        parser = JsonLinesParser(text.encodings, given.columns)
    else:
        if path is None:
            path, path_notices = _detect_path(files, text.encodings.of(files[0]))
        parser = JsonDocumentParser(text.encodings, given.columns, path)

    answers = {"records": path} if path else {}
    syntax = Syntax(answers | text.answers, [*text.notices, *path_notices], all_text=False)
    return DocumentSource(parser, DocumentDetection.detect(files, settings, syntax, first_records(parser, files)))


def _detect_path(files: Sequence[SourceFile], encoding: str) -> tuple[str | None, list[str]]:
    """There is a path to look for only if the first file is one object, and that is not a table."""
    if not files[0].first_text.startswith("{"):
        return None, []
    with open_values(files[0], encoding) as values:
        document, is_alone = next(iter(values))
    if not is_alone or tables.rows_of_table(document) is not None:
        return None, []
    return json_records.detect_path(document, files)
