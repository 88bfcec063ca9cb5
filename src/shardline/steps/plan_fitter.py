"""Fitting a pipeline file's label and features on ingested rows. Both transform and `init` do this."""

from collections.abc import Sequence
from dataclasses import replace

from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.compute.parts import Parts
from shardline.features import design, fitting, passes
from shardline.features.design import Design
from shardline.features.fitting import Fitted
from shardline.features.group_survey import survey_groups
from shardline.features.survey import Survey, survey_dataset
from shardline.models.choosing import able_candidates
from shardline.spec.export import candidates
from shardline.spec.pipeline import Pipeline
from shardline.steps import checks
from shardline.steps.ahead import cross_validates
from shardline.store.artifact import Artifact
from shardline.store.cache import Attempt
from shardline.store.details import IngestDetails
from shardline.tasks import label_fitting
from shardline.tasks.base import task_of
from shardline.validation import leaks
from shardline.validation.leaks import Leak


class PlanFitter:
    """Call `survey`, and then `fit` with its result."""

    def __init__(self, pipeline: Pipeline, rows: Artifact, beam: Beam) -> None:
        """`rows` is the artifact of ingest or of join."""
        ingested = rows.manifest.details_as(IngestDetails)
        self._pipeline = pipeline
        self._beam = beam
        self._unseen = ingested.unseen
        self._unused = unused_columns(pipeline, rows)
        self.dataset = Dataset.of(rows)
        self.label_operands = ingested.derived_from.get(pipeline.label.column, [])
        """The columns from which `source.derive` makes the label."""

    def survey(self, attempt: Attempt | None = None) -> Survey:
        """Fit the label, and refuse one that no candidate model can take. Without an attempt, no summary is kept."""
        pipeline = self._pipeline
        dataset = self.dataset
        label_fitting.check(pipeline.label, dataset.schema)
        # A module gets a column with missing values in another form.
        check_nulls_in = dataset.schema.names if pipeline.features.module else ()
        survey = survey_dataset(dataset, Parts(dataset, attempt), pipeline.label, self._beam, check_nulls_in)

        # train would refuse too, but only after all shards are written.
        checks.check_task(pipeline, survey.label)
        able_candidates(survey.label, candidates(pipeline.train, pipeline.export))
        if not pipeline.label.grouped_by:
            return survey
        return replace(survey, notices=[survey_groups(dataset, survey.label, pipeline.label.weight, self._beam)])

    def fit(self, survey: Survey) -> Fitted:
        """The plan that `features.plan` names, or else a new one."""
        features = self._pipeline.features
        if features.plan:
            plan = checks.reused_plan(self._pipeline, self.dataset.schema)
            label = task_of(plan.label).label_for(survey.label)
            return Fitted(plan.changed(label=label), list(survey.notices), survey.warnings)

        if features.module:
            fitted = self._fit_with_module(features.module, survey)
        else:
            fitted = self._fit_ops(self._design(survey), survey)
        notices = [*survey.notices, *fitted.notices]
        return Fitted(fitted.plan.pruned(), notices, [*survey.warnings, *fitted.warnings], fitted.sample)

    def leaks(self, fitted: Fitted) -> list[Leak]:
        """The columns of a newly fitted plan that give the label away."""
        if fitted.sample is None:
            return []
        return leaks.find(fitted.sample, fitted.plan.label, fitted.plan.columns, self.label_operands)

    def _design(self, survey: Survey, for_module: Sequence[str] = ()) -> Design:
        return design.design(
            self._pipeline.features,
            self.dataset.schema,
            survey.label,
            self._unused,
            self._unseen,
            for_module,
            keeps_rare=cross_validates(self._pipeline),
        )

    def _fit_ops(self, designed: Design, survey: Survey) -> Fitted:
        """A model that learns from the validation split too needs ids for that split's categories.

        An op that reads labels hides only a train row's own label from it, so it must not be fitted on other rows.
        """
        if cross_validates(self._pipeline) and not passes.reads_labels(designed.plan):
            survey = survey.with_validation_in_train()
        return fitting.fit(designed, self.dataset, survey, self._pipeline.features.max_list_length, self._beam)

    def _fit_with_module(self, module: str, survey: Survey) -> Fitted:
        from shardline.features.tft import bridge, tracing

        settings = self._pipeline.features
        code = self._pipeline.code[module]
        traced = tracing.trace(settings, code, self.dataset.schema, survey.label.column, survey.nullable)
        designed = self._design(survey, traced.served)
        fitted = self._fit_ops(designed, survey)
        plan, notices = bridge.attach(
            fitted.plan, designed.module_args, traced, self.dataset, survey, settings.max_list_length, self._beam
        )
        return replace(fitted, plan=plan, notices=[*fitted.notices, *notices])


def unused_columns(pipeline: Pipeline, rows: Artifact) -> list[str | None]:
    """Those that get no default feature. The rows may have been split by another `split` than this file's."""
    return checks.unused_columns(pipeline.label, rows.manifest.settings["split"].get("column"))
