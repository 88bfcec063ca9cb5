"""A `train.model` of the form `module:function`, which the families `custom` and `estimator` both take."""

from __future__ import annotations

import ast
import inspect
import re
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from shardline.compute import usercode
from shardline.errors import SettingError, unknown
from shardline.training.recipe import MODEL_KEY, Recipe

if TYPE_CHECKING:
    from shardline.training.model_spec import ModelSpec

SKLEARN_CLASS = re.compile(r"(?P<module>sklearn(?:\.\w+)+)[.:](?P<name>[A-Z]\w*)")
"""A scikit-learn class, such as `sklearn.svm:SVC`. It can look like `module:function`, so it is ruled out first."""

_FUNCTION = re.compile(r"[^:]+:[^\W\d]\w*")
_RETURN_TYPES = {"tensorflow": "keras.Model", "torch": "torch.nn.Module", "sklearn": "scikit-learn estimator"}


def is_function(model: str) -> bool:
    return bool(_FUNCTION.fullmatch(model)) and not SKLEARN_CLASS.fullmatch(model)


def file_of(model: str) -> str:
    """The Python file that holds the function. The module is a path, or a dotted name."""
    module = model.rpartition(":")[0]
    if module.endswith(".py"):
        return module
    if "/" not in module:
        module = module.replace(".", "/")
    return f"{module}.py"


def check_options(recipe: Recipe) -> None:
    """Refuse a key of `train.options` that the function, or the scikit-learn class, has no parameter for."""
    parameters = _parameters(recipe)
    for name in recipe.settings.options:
        if parameters is not None and name not in parameters:
            raise SettingError(("train", "options", name), unknown("parameter", name, parameters))


def _parameters(recipe: Recipe) -> list[str] | None:
    """None if it takes any, or if that cannot be told. The user's module is read and not run, as it may load Keras."""
    model = recipe.settings.model
    try:
        if SKLEARN_CLASS.fullmatch(model):
            return list(inspect.signature(resolve_name(model)).parameters)
        statements = ast.parse(recipe.code or "").body
    except (ImportError, AttributeError, SyntaxError):  # Building the model explains these.
        return None
    for statement in reversed(statements):
        if isinstance(statement, ast.FunctionDef) and statement.name == model.rpartition(":")[2]:
            arguments = statement.args
            if arguments.kwarg or statement.decorator_list:
                return None
            return [argument.arg for argument in [*arguments.args, *arguments.kwonlyargs]]
    return None


def call(recipe: Recipe, spec: ModelSpec, return_type: type[Any]) -> Any:
    """Run the user's module, and return what its function builds."""
    settings = recipe.settings
    name = settings.model.rpartition(":")[2]
    function = usercode.load(file_of(settings.model), recipe.code or "", name, MODEL_KEY)
    try:
        with recipe.blaming():
            model = function(spec, **settings.options)
    except TypeError as error:  # Any from inside the function has become a SettingError.
        problem = f"{error}; it is called with a ModelSpec, then `train.options` by name"
        raise SettingError(MODEL_KEY, problem) from None
    if not isinstance(model, return_type):
        raise SettingError(
            MODEL_KEY,
            f"{settings.model} returned a {type(model).__name__}; with `framework: {settings.framework}` it must "
            f"return a {_RETURN_TYPES[settings.framework]}, and `framework` may be any of {', '.join(_RETURN_TYPES)}",
        )
    return model
