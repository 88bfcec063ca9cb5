"""From a pipeline file, its text or a mapping to checked settings, with errors that point into the text.

`from_mapping` shows the stages in their order. Each has a module here.
"""

from shardline.spec.loading.overrides import Overrides, apply_overrides
from shardline.spec.loading.paths import absolute, make_absolute
from shardline.spec.loading.pipelines import (
    PipelineLike,
    changed,
    checked,
    expand_short_forms,
    from_mapping,
    load,
    loads,
    section,
)
from shardline.spec.loading.yaml_text import parse_yaml

__all__ = [
    "Overrides",
    "PipelineLike",
    "absolute",
    "apply_overrides",
    "changed",
    "checked",
    "expand_short_forms",
    "from_mapping",
    "load",
    "loads",
    "make_absolute",
    "parse_yaml",
    "section",
]
