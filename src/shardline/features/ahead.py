"""The first pass of fitting, made on a new part before the label is fitted."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pyarrow as pa

from shardline.compute.ahead import NewPart
from shardline.features import part_statistics
from shardline.features.part_statistics import ReadyNode, ready_nodes
from shardline.features.plan import Plan
from shardline.features.sampling import Sampler
from shardline.features.survey import only_labelled, survey_ahead
from shardline.spec.features import LabelSettings
from shardline.tasks.label_column import LabelColumn


@dataclass(frozen=True)
class FitAhead:
    """Surveys a part's labels, and gathers the statistics that need nothing from the other parts."""

    label: LabelSettings
    design: Callable[[pa.Schema], Plan]
    """Gives the plan for a table, with any label."""
    splits: tuple[str, ...]
    """Those on which features are fitted."""
    _designed: dict[pa.Schema, tuple[Plan, list[ReadyNode]]] = field(default_factory=dict)

    def __call__(self, new: NewPart) -> None:
        rows_by_value = survey_ahead(self.label, new)
        if new.part.chunk.split not in self.splits:
            return
        plan, nodes = self._plan_and_nodes(new.dataset.schema)
        label = LabelColumn.of(self.label)
        columns = new.dataset.columns([label.name, *plan.columns])
        labelled = only_labelled(new.rows.select(columns.names), label)
        if not len(labelled):
            return
        growth = new.expected_rows / len(new.rows)
        expected_by_value = {value: growth * rows for value, rows in rows_by_value.items()}
        sampler = Sampler.of(plan, columns, growth * len(labelled), expected_by_value)
        store = part_statistics.store_of_pass(1, label, new.attempt)
        part_statistics.summarise(plan, nodes, sampler, new.part, labelled, store, kept={})

    def _plan_and_nodes(self, schema: pa.Schema) -> tuple[Plan, list[ReadyNode]]:
        """The label's classes, the rows' places and the lengths of lists are not known yet, so no node reads them."""
        if schema not in self._designed:
            plan = self.design(schema)
            known_feeds = {input.name for input in plan.inputs if not input.padded}
            self._designed[schema] = (plan, [node for node in ready_nodes(plan) if node.feeds <= known_feeds])
        return self._designed[schema]
