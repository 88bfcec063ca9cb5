"""Finding the training columns among a batch's, whose names another format or warehouse may have respelled."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable


def match(trained: Iterable[str], batch: Iterable[str]) -> dict[str, str]:
    """The batch's name for each training column that it has.

    Names match if they are equal, or else if only case, spaces, `_`, `-` and `.` differ and no other name comes as
    close on either side.
    """
    trained_names = dict.fromkeys(trained)
    batch_names = dict.fromkeys(batch)
    matches = {name: name for name in trained_names if name in batch_names}
    candidates = _by_letters(name for name in batch_names if name not in matches)
    for shared, names in _by_letters(name for name in trained_names if name not in matches).items():
        if len(names) == 1 and len(candidates[shared]) == 1:
            matches[names[0]] = candidates[shared][0]
    return matches


def _by_letters(names: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[letters(name)].append(name)
    return groups


def letters(name: str) -> str:
    """What two names that match have in common."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_.\-\ufeff]", "", folded)
