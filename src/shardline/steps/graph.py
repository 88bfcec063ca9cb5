"""The graph of a pipeline: which steps run, under which names, and on whose artifacts.

The local runner, Airflow and Kubeflow all walk this graph, and know of no other order among the steps.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from shardline.errors import InputError, unknown
from shardline.spec.pipeline import Pipeline
from shardline.steps.table import STEPS, Step


@dataclass(frozen=True)
class Node:
    """One run of a step. A graph may have several nodes of the same step."""

    name: str
    """Names its task in an orchestrator, and its entry in the run's record."""
    step: Step
    inputs: Mapping[str, str]
    """For each of the step's ports, the name of the node whose artifact it takes."""


class Graph:
    """Nodes in an order in which they can run. Each gate guards all the nodes after it."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._nodes: dict[str, Node] = {}
        self._gates: dict[str, Node | None] = {}
        last_gate = None
        for node in nodes:
            self._check(node)
            self._nodes[node.name] = node
            self._gates[node.name] = last_gate
            if node.step.is_gate:
                last_gate = node

    def __iter__(self) -> Iterator[Node]:
        return iter(self._nodes.values())

    def __getitem__(self, name: str) -> Node:
        return self._nodes[name]

    @property
    def steps(self) -> list[Step]:
        """The steps that the nodes run, each once."""
        return list(dict.fromkeys(node.step for node in self))

    @property
    def model_node(self) -> Node | None:
        """The node whose artifact is the run's exported model, if the graph gets that far."""
        exports = [node for node in self if node.step.model_work == "export"]
        return exports[-1] if exports else None

    def gate_before(self, node: Node) -> Node | None:
        """The gate that must have passed before the node starts. This edge carries no artifact."""
        return self._gates[node.name]

    def until(self, name: str) -> "Graph":
        """The graph up to and including the node of this name."""
        if name not in self._nodes:
            raise InputError(unknown("step", name, self._nodes))
        count = list(self._nodes).index(name) + 1
        return Graph(list(self)[:count])

    def _check(self, node: Node) -> None:
        """Raise ValueError unless the node can follow those that the graph has so far."""
        if node.name in self._nodes:
            raise ValueError(f"two nodes are named {node.name}")
        if set(node.inputs) != set(node.step.inputs):
            raise ValueError(f"{node.name} must have exactly the inputs {list(node.step.inputs)}")
        for port in node.step.ports:
            producer = self._nodes.get(node.inputs[port.name])
            if producer is None:
                raise ValueError(f"{node.name} reads {node.inputs[port.name]}, which is no node before it")
            if producer.step.name not in port.producers:
                raise ValueError(f"the artifact of {producer.name} does not fit the input {port.name} of {node.name}")


def graph_of(pipeline: Pipeline, until: str | None = None) -> Graph:
    """The graph of a pipeline file, up to and including `until`."""
    graph = Graph(_default_node(step, pipeline) for step in STEPS.values() if not step.runs_alone)
    if until is not None:  # It may name a step that this pipeline leaves out.
        graph = graph.until(until)
    return Graph(node for node in graph if node.step.applies_to(pipeline))


def _default_node(step: Step, pipeline: Pipeline) -> Node:
    """A node that is named after its step, like the nodes that it reads."""
    return Node(step.name, step, {port.name: port.producer_in(pipeline) for port in step.ports})
