"""The whole pipeline file."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from shardline.errors import Key, SettingError
from shardline.spec.base import Problem, Section, as_list
from shardline.spec.beam import BeamSettings
from shardline.spec.combinations import check_ops, check_task
from shardline.spec.decision import DecisionSettings
from shardline.spec.export import DEFAULT_FORMATS, FormatName, checked_formats, default_formats
from shardline.spec.features import FeatureSettings, LabelSettings, ShardSettings
from shardline.spec.gates import EvaluateSettings, GateSettings
from shardline.spec.joins import JoinSettings, check_join_name
from shardline.spec.monitor import MonitorSettings
from shardline.spec.origin import Origin
from shardline.spec.params import Param, check_no_secret, fill
from shardline.spec.predict import PredictSettings
from shardline.spec.publish import PublishSettings
from shardline.spec.resources import ResourceSettings
from shardline.spec.search_checks import check_search
from shardline.spec.source import SourceSettings
from shardline.spec.split import SplitSettings
from shardline.spec.tasks import TASK_PLUGINS, TaskPlugin
from shardline.spec.tracking import TrackingSettings
from shardline.spec.train import TrainSettings

DEFAULT_ROOT = ".shardline"
LONGEST_NAME = 63
"""Kubernetes allows no longer label."""


class Pipeline(Section):
    """A checked pipeline file. Get one from `shardline.load`."""

    version: Literal[1] = 1
    """The version of this file's format."""
    name: str
    """Names the pipeline in orchestrators and in its models."""
    root: str = DEFAULT_ROOT
    """Where artifacts go: a folder relative to the pipeline file, or any fsspec URI."""
    reused_files: Literal["copy", "refer"] = "copy"
    """How ingest and join take over an unchanged file in a store without hard links, such as S3. `refer` stores it only
    once, but then a program that reads their folders without the manifest misses rows."""
    params: dict[str, Param] = {}
    """Defaults for `--param`. A value given at run time is read as the type of its default."""
    source: SourceSettings
    label: LabelSettings
    split: SplitSettings = Field(default_factory=SplitSettings, validate_default=True)
    joins: dict[str, JoinSettings] = {}
    """Other tables by name, from which each row gets more columns. Without this section, a run has no join step."""
    features: FeatureSettings = Field(default_factory=FeatureSettings)
    shards: ShardSettings = Field(default_factory=ShardSettings)
    train: Annotated[TrainSettings, AfterValidator(check_search)] = Field(default_factory=TrainSettings)
    decision: DecisionSettings = Field(default_factory=DecisionSettings)
    export: Annotated[tuple[FormatName, ...], BeforeValidator(as_list), Field(min_length=1, validate_default=True)] = (
        DEFAULT_FORMATS
    )
    """The model formats to write. By default `onnx` alone for PyTorch and scikit-learn, which give no SavedModel.
    `onnx` is added to a list that has neither, because evaluate, predict and serve run one of those two."""
    evaluate: EvaluateSettings = Field(default_factory=EvaluateSettings)
    gates: GateSettings = Field(default_factory=GateSettings)
    publish: PublishSettings | None = None
    predict: PredictSettings | None = None
    monitor: MonitorSettings | None = None
    tracking: TrackingSettings = Field(default_factory=TrackingSettings)
    beam: BeamSettings = Field(default_factory=BeamSettings)
    resources: ResourceSettings = Field(default_factory=ResourceSettings)
    code: dict[str, str] = {}
    """The text of the user's modules by file name. Loading fills it in, so that it travels with the settings."""

    _origin: Origin = PrivateAttr(default_factory=Origin)
    _steps_here: frozenset[str] | None = PrivateAttr(default=None)

    @field_validator("export", mode="wrap")
    @classmethod
    def _formats_of_the_model(cls, asked: Any, check: Callable[[Any], Any], info: ValidationInfo) -> Any:
        train = info.data.get("train")
        if train is None:  # That section has an error of its own.
            return check(asked)
        if asked is DEFAULT_FORMATS:
            return default_formats(train)
        return checked_formats(train, check(asked))

    @field_validator("split")
    @classmethod
    def _keep_groups_whole(cls, split: SplitSettings, info: ValidationInfo) -> SplitSettings:
        label = info.data.get("label")
        if label is None or not label.grouped_by:
            return split
        return split.keeping_whole(label.grouped_by)

    @field_validator("name")
    @classmethod
    def _plain_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", name) or len(name) > LONGEST_NAME:
            raise ValueError(
                f"use up to {LONGEST_NAME} letters, digits, `-`, `_` and `.`, starting with a letter or digit"
            )
        return name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in self.params:
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise Problem(("params", name), "a parameter's name has only letters, digits and `_`")
        if self.label.column in self.features.columns:
            raise Problem(("features", "columns", self.label.column), "is the label, so it cannot be a feature")
        if self.label.column in self.label.grouped_by:
            raise Problem(("label", "group"), "is the label; name the column that the rows to be put in order share")
        for name in self.joins:
            check_join_name(name)
        try:
            for name, value in self.params.items():
                check_no_secret(str(value), ("params", name))
            self.split.check_params(self.params)
            self.gates.check_joins(self.joins)
            for name, join in self.joins.items():
                fill(join.source.uri, self.params, ("joins", name, "source", "uri"))
            if self.publish:
                self.publish.check_params(self.params)
            self._check_task()
            check_ops(self.features.op_names, self.export)
            for name in ("source", "publish", "predict", "monitor"):
                section = getattr(self, name)
                if section is not None:
                    fill(section.uri, self.params, (name, "uri"))
        except SettingError as error:
            raise Problem(error.key, error.problem) from None
        return self

    def _check_task(self) -> None:
        """Refuse settings that do not suit the task, as far as that is known before the label is read."""
        if self.label.task:
            task = TASK_PLUGINS[self.label.task]
            self._check_keys_for(task)
            self.decision.check_task(task)
        else:
            self.decision.check_some_task(self._check_keys_for)
        self.decision.check_split(self.split)

    def _check_keys_for(self, task: type[TaskPlugin]) -> None:
        self.gates.check_metrics(task.name, self.label.model_extra or {})
        own_settings = self.label.part(task.Settings) if self.label.task else task.Settings.model_construct()
        check_task(task, own_settings, self.train, self.export)

    @property
    def origin(self) -> Origin:
        """Where each setting was written."""
        return self._origin

    def with_origin(self, origin: Origin) -> Self:
        copy = self.model_copy()
        copy._origin = origin
        return copy

    @property
    def trains_here(self) -> bool:
        """Whether the steps before train know that it will run in their process, and so under the same limits."""
        return self._steps_here is not None and "train" in self._steps_here

    def may_run(self, step: str) -> bool:
        """False only if the step is known to be no part of this run."""
        return self._steps_here is None or step in self._steps_here

    def running_here(self, steps: Iterable[str]) -> Self:
        """For a run of just these steps, all in this process."""
        copy = self.model_copy()
        copy._steps_here = frozenset(steps)
        return copy

    @property
    def root_uri(self) -> str:
        with self.placing_errors():
            return fill(self.root, self.params, ("root",))

    @property
    def gated(self) -> bool:
        """Whether a gate may stop the run."""
        return self.gates.enforce and (self.publish is not None or "gates" in self.model_fields_set)

    def modules(self) -> dict[Key, str]:
        """The Python file that each setting names, if any does."""
        named = {("features", "module"): self.features.module, ("train", "model"): self.train.module}
        return {key: file for key, file in named.items() if file}

    def files_with_typed_secrets(self) -> list[Key]:
        """The settings whose file URL was written with a secret in it, which only this machine now knows."""
        return list(self._origin.typed_urls)

    def portable(self) -> str:
        """The pipeline as JSON that `loading.loads` reads back on any machine, with no other file."""
        return self.model_dump_json(exclude_unset=True)

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        """Give each `SettingError` raised inside its place in the pipeline file."""
        try:
            yield
        except SettingError as error:
            raise self._origin.error([error]) from None
