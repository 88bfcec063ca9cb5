"""The inputs and outputs of a task's event.

A dataset's name is the same every night. What changes, such as the artifact's folder, is its version.
"""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from airflow.providers.openlineage.extractors import OperatorLineage
from airflow.sdk import Asset
from openlineage.client.event_v2 import InputDataset, OutputDataset
from openlineage.client.facet_v2 import (
    dataset_version_dataset,
    input_statistics_input_dataset,
    output_statistics_output_dataset,
    schema_dataset,
)

from shardline.orchestration import step_sources
from shardline.orchestration.airflow.assets import pipeline_name
from shardline.orchestration.airflow.lineage import paths, tables
from shardline.orchestration.airflow.lineage.paths import Name
from shardline.orchestration.step_sources import StepSource
from shardline.spec import urls
from shardline.spec.params import fill
from shardline.spec.pipeline import Pipeline
from shardline.spec.source import CATALOG_SCHEMES
from shardline.steps.table import Step
from shardline.store import cache, files
from shardline.store.repository import Repository

_VERSION_FOLDER = re.compile(r"(?P<repository>.+)/(?P<number>\d+)/?")


class Datasets:
    """Those of one run of a step. `result` is the step's, and is empty if it failed."""

    def __init__(self, step: Step, pipeline: Pipeline, result: Mapping[str, Any]) -> None:
        self._step = step
        self._pipeline = pipeline
        self._result = result
        self._variables = {**os.environ, **pipeline.resources.of(step.name).env}

    def lineage(self, input_uris: Mapping[str, str], assets: Mapping[str, Asset]) -> OperatorLineage:
        """`assets` has the inputs that were given as the Asset of a model, which may be another pipeline's."""
        inputs = []
        for port in self._step.ports:
            maker = pipeline_name(assets[port.name]) if port.name in assets else self._pipeline.name
            inputs.append(self._input(input_uris[port.name], maker, port.takes_any_parquet))
        if self._step.runs_alone:
            inputs.append(self._input(self._monitored_model(), self._pipeline.name))
        for source in step_sources.read_by(self._step, self._pipeline):
            inputs += self._source(source)

        by_name: dict[Name, InputDataset] = {}
        for dataset in inputs:  # Two joins may read one table.
            by_name.setdefault(Name(dataset.namespace, dataset.name), dataset)
        return OperatorLineage(inputs=list(by_name.values()), outputs=[self._output()])

    def _input(self, uri: str, maker: str, may_be_any_parquet: bool = False) -> InputDataset:
        uri = urls.without_secrets(uri).rstrip("/")
        if cache.is_attempt(uri):
            step_folder = uri.rsplit("/", 2)[0]
            return InputDataset(*self._artifacts(step_folder, maker), facets=_version(uri))
        if may_be_any_parquet:
            return InputDataset(*paths.of_files(uri, self._variables))
        published = _VERSION_FOLDER.fullmatch(uri)
        if published:
            name = paths.of_location(published["repository"], self._variables)
            return InputDataset(*name, facets=_version(published["number"]))
        return InputDataset(*paths.of_location(uri, self._variables))

    def _monitored_model(self) -> str:
        """The version that monitor found, or if it failed, the place where it was to look."""
        if "model" in self._result:
            return str(self._result["model"])
        monitor = self._pipeline.monitor
        if monitor and monitor.model:
            return fill(monitor.model, self._pipeline.params, ("monitor", "model"))
        return Repository.of(self._pipeline).uri

    def _source(self, source: StepSource) -> Iterator[InputDataset]:
        """A source gets no schema, since the columns that were read may be few of those that its owner reports."""
        names = self._names_of(source)
        facts = self._result.get("sources", {}).get(source.name, {})
        for name in names:
            dataset = InputDataset(*name, facets=_version(facts.get("version")))
            if facts.get("rows") is not None and not source.relation.query:  # A query's rows are no table's.
                statistics = input_statistics_input_dataset.InputStatisticsInputDatasetFacet(rowCount=facts["rows"])
                dataset.inputFacets = {"inputStatistics": statistics}
            yield dataset

    def _names_of(self, source: StepSource) -> list[Name]:
        uri = fill(source.settings.uri, self._pipeline.params, source.uri_key)
        if urls.scheme(uri) in CATALOG_SCHEMES:
            return [tables.in_catalog(uri, self._variables)]
        if source.relation.query or source.relation.table:
            return tables.in_database(uri, source.relation, self._variables)
        return [paths.of_files(uri, self._variables)]

    def _output(self) -> OutputDataset:
        if self._step.publishes:
            name = paths.of_location(Repository.of(self._pipeline).uri, self._variables)
            return OutputDataset(*name, facets=_version(self._result.get("version")))

        name = self._artifacts(files.join(self._pipeline.root_uri, self._step.name), self._pipeline.name)
        facets = _version(self._result.get("uri")) | _schema(self._result.get("columns"))
        dataset = OutputDataset(*name, facets=facets)
        if self._step.output == "dataset" and "rows" in self._result:
            rows = sum(self._result["rows"].values())
            statistics = output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet(rowCount=rows)
            dataset.outputFacets = {"outputStatistics": statistics}
        return dataset

    def _artifacts(self, step_folder: str, maker: str) -> Name:
        """Pipelines may share a root. Without their names, each one's table would seem to feed the others' models."""
        return paths.of_location(files.join(step_folder, maker), self._variables)


def _version(version: str | int | None) -> dict[str, Any]:
    if version is None:
        return {}
    return {"version": dataset_version_dataset.DatasetVersionDatasetFacet(datasetVersion=str(version))}


def _schema(columns: Mapping[str, str] | None) -> dict[str, Any]:
    if not columns:
        return {}
    fields = [schema_dataset.SchemaDatasetFacetFields(name=name, type=type) for name, type in columns.items()]
    return {"schema": schema_dataset.SchemaDatasetFacet(fields=fields)}
