"""Reading a new source as a model's own was read, although it may lack the label or come in another format."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from shardline.errors import InputError, SettingError, unknown
from shardline.sources.databases.drivers import is_database
from shardline.sources.expressions import names_in
from shardline.sources.reader import Reader
from shardline.sources.registry import NotForThisFormat, open_source
from shardline.spec.loading import section
from shardline.spec.params import Params, fill
from shardline.spec.predict import PredictSettings
from shardline.spec.source import DATABASE_KEYS, SourceSettings

_BY_COLUMN = ("types", "literal", "select", "derive", "where")
# `init` pins these for the nightly file. They say nothing about a file that is sent to be scored.
_USUAL = {"encoding": "utf-8", "delimiter": ",", "header": True, "skip_lines": 0}


def replay(
    recorded: Mapping[str, Any],
    settings: PredictSettings,
    params: Params,
    needed: Sequence[str],
    numbers: Collection[str],
    label: str,
) -> tuple[Reader, list[str]]:
    """A reader that gives the `needed` columns, and notices. A column in `numbers` need not be whole any more."""
    merged = {**_inherited(recorded, settings, params), "format": None, **settings.source, "uri": settings.uri}
    merged["types"] = {**recorded.get("types", {}), **settings.source.get("types", {})}
    full = section(SourceSettings, merged).with_secrets_of(settings)
    while True:
        try:
            base, names = _open_bare(full, params, _sources([*needed], full.derive), _sources([label], full.derive))
            break
        except NotForThisFormat as error:
            if error.key[1] in settings.source:
                raise
            full = full.model_copy(update={str(error.key[1]): None})

    available, derive = {name.lower() for name in names}, {}
    known = {name.lower() for name in (*full.types, *full.derive, *names)}
    for name, sql in full.derive.items():
        if names_in(sql) & known <= available:
            derive[name] = sql
            available.add(name.lower())
    where, notices = full.where, []
    if where and (lacking := names_in(where) & known - available):
        where, notices = None, [f"`where` was not applied: the source has no {min(lacking)!r}"]

    in_sql = {word for sql in (*derive.values(), where or "1") for word in names_in(sql)}
    types = {
        name: "float" if kind == "int" and name in numbers and not {name.lower()} & in_sql else kind
        for name, kind in full.types.items()
        if name in names and (name in needed or name.lower() in in_sql or kind == "string")
    } | {name: kind for name, kind in full.types.items() if name in settings.source.get("types", {})}
    literal = tuple(name for name in full.literal if name in names)
    select = tuple(name for name in names if name in (full.select or ()) or name in settings.keep)
    narrowed = {"types": types, "literal": literal, "derive": derive, "where": where}
    files = full.select and not is_database(fill(full.uri, params, ("predict", "uri")), full)
    reader = Reader.open(base.model_copy(update=narrowed | {"select": select or None if files else None}), params)
    for name in needed:
        if name not in reader.schema.names:
            lacks = min(_sources([name], full.derive) & known - available, default=name)
            raise InputError(
                f"{reader.location} lacks a column that the model needs: {unknown('column', lacks, names)}"
            )
    return reader, notices


def _inherited(recorded: Mapping[str, Any], settings: PredictSettings, params: Params) -> dict[str, Any]:
    """The model's settings, without those for a database that do not fit this source."""
    uri = fill(settings.uri, params, ("predict", "uri"))
    dropped = {"fingerprint", *(key for key, value in _USUAL.items() if recorded.get(key) == value)}
    if uri != recorded.get("uri"):  # The password must not be offered to another server.
        dropped |= {"password"} if is_database(uri) else set(DATABASE_KEYS)
    if settings.typed_secrets and settings.typed_secrets.password:
        dropped |= {"password"}
    if {"query", "table"} & settings.source.keys():
        dropped |= {"query", "table", "partition"}
    return {key: value for key, value in recorded.items() if key not in dropped}


def _sources(columns: list[str], derive: Mapping[str, str]) -> set[str]:
    """The columns and all that they are derived from, in lower case."""
    found = {name.lower() for name in columns}
    for name, sql in reversed(list(derive.items())):
        found |= names_in(sql) if name.lower() in found else set()
    return found


def _open_bare(
    full: SourceSettings, params: Params, needed: set[str], label: set[str]
) -> tuple[SourceSettings, list[str]]:
    """The settings under which the source opens, with none that name a column, and its columns.

    A model trained on a file with no header may meet one with a header, or one that lacks the label.
    """
    bare = full.model_copy(update={key: SourceSettings.model_fields[key].default for key in _BY_COLUMN})
    choices = [bare]
    if full.variables:
        inputs = tuple(name for name in full.variables if name.lower() in needed or name.lower() not in label)
        choices += [bare.model_copy(update={"variables": inputs or None})]
    if full.columns:
        unlabelled = tuple(name for name in full.columns if name.lower() in needed or name.lower() not in label)
        choices += [bare.model_copy(update={"columns": unlabelled})]
        headed = bare.model_copy(update={"columns": None, "header": None})
        if len(set(names := open_source(headed, params).schema.names) & set(full.columns)) > len(names) / 2:
            return headed, names
    errors = []
    for choice in choices:
        try:
            return choice, open_source(choice, params).schema.names
        except NotForThisFormat:
            raise
        except SettingError as error:
            errors.append(error)
    raise errors[0]
