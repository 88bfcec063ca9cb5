"""A fitted estimator as a file. It is stored with skops, so no step ever loads a pickle."""

from typing import Any

import skops.io
from sklearn.base import BaseEstimator

from shardline.errors import SettingError
from shardline.training.recipe import MODEL_KEY

ESTIMATOR = "network/estimator.skops"
_ALWAYS_TRUSTED = {"sklearn", "numpy", "scipy"}


def trusted_packages(unfitted: Any) -> set[str]:
    """Those that the estimator is made from. The user's own code vouches for them."""
    parts = [unfitted, *unfitted.get_params().values()]
    modules = {part.__module__ for part in parts if isinstance(part, BaseEstimator) or callable(part)}
    return _ALWAYS_TRUSTED | {module.partition(".")[0] for module in modules}


def dumps(estimator: Any, packages: set[str]) -> bytes:
    """It refuses what `loads` would."""
    content: bytes = skops.io.dumps(estimator)
    _types_to_trust(content, packages)
    return content


def loads(content: bytes, packages: set[str]) -> Any:
    return skops.io.loads(content, trusted=_types_to_trust(content, packages))


def _types_to_trust(content: bytes, packages: set[str]) -> list[str]:
    """Those in the file that skops does not know. It is an error if one is from another package."""
    types: list[str] = skops.io.get_untrusted_types(data=content)
    for name in types:
        if name.partition(".")[0] not in packages:
            raise SettingError(MODEL_KEY, f"the fitted estimator holds a {name}, which cannot be loaded safely")
    return types
