"""Refusing a search that cannot work, when the pipeline file is loaded."""

from pydantic import JsonValue, ValidationError

from shardline.errors import Key, unknown
from shardline.spec.base import Problem
from shardline.spec.search import OPTION_PREFIX, OPTIONS
from shardline.spec.train import FAMILY_PLUGINS, SEARCH_KEYS, TrainSettings


def check_search(train: TrainSettings) -> TrainSettings:
    """Raise a `Problem` for the first mistake in `search`, `budget` or `trials`."""
    if train.is_auto:
        _check_auto(train)
        return train
    _check_limits(train)
    for key, dimension in train.search.items():
        _check_key(train, key)
        for value in dimension.examples:
            _check_value(train, key, value)
    return train


def _check_auto(train: TrainSettings) -> None:
    given = train.changed(SEARCH_KEYS)
    if given:
        raise Problem((given[0],), "is not for auto; name one model to tune with `search`, or use `model: ensemble`")
    for name in train.candidates:
        if FAMILY_PLUGINS[name].default_budget is not None:
            raise Problem(("candidates",), f"cannot hold {name}, which runs a search of its own; use `model: {name}`")


def _check_limits(train: TrainSettings) -> None:
    given = train.changed(SEARCH_KEYS)
    if given and not train.has_search:
        remedy = "say what to tune in `train.search`, or use `model: ensemble`"
        raise Problem((given[0],), f"limits a search, and {train.model} has none; {remedy}")
    if not train.search:
        return
    if train.family.default_budget is not None:
        raise Problem(("search",), f"is for a single model; {train.model} has a search of its own")
    if train.warm_start:
        remedy = "tune once without it, then write the best settings in place of `search`"
        raise Problem(("search",), f"cannot go with `warm_start`, since each trial starts from scratch; {remedy}")
    if not train.budget and not train.trials:
        raise Problem(("search",), "needs `budget` (like 10m) or `trials` (like 50) beside it, to know when to end")


def _check_key(train: TrainSettings, key: str) -> None:
    family = train.family
    own_keys = list(family.Settings.model_fields)
    if key in own_keys or (key.startswith(OPTION_PREFIX) and family.takes_options):
        return
    if key.startswith(OPTION_PREFIX):
        problem = f"{train.model} reads no options; its settings go directly under `search`"
    elif key == OPTIONS:
        problem = "must be a mapping, with the choices or the range of each option"
    elif key in TrainSettings.model_fields:
        problem = f"cannot be searched; only the settings of {train.model} itself can"
    elif not family.takes_options:
        problem = unknown(f"{train.model} setting", key, own_keys)
    else:
        problem = f"is no key of `train` for {train.model}; if it is one of its options, put it under `search.options`"
    raise Problem(_place(key), problem)


def _check_value(train: TrainSettings, key: str, value: JsonValue) -> None:
    try:
        train.for_trial({key: value})
    except ValidationError as invalid:
        details = invalid.errors()[0]
        cause = details.get("ctx", {}).get("error") or _reworded(details["msg"])
        raise Problem(_place(key), f"holds {value!r}, which {train.model} refuses: {cause}") from None


def _reworded(message: str) -> str:
    """One of pydantic's, in the words of the pipeline file."""
    return message.replace("Input should", "it must").replace("tuple", "list")


def _place(key: str) -> Key:
    return ("search", *key.split(".", 1))
