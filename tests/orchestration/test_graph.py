"""All three orchestrators follow a graph, also where a step has two nodes and a port reads the second."""

import json
from dataclasses import replace

import pytest
import yaml
from support import cli
from support.data import churn_pipeline
from support.orchestrators import Airflow, run_kfp_task

import shardline
from shardline import progress
from shardline.orchestration import local
from shardline.orchestration.kubeflow.compiler import compile_to
from shardline.steps.graph import Graph, Node, graph_of
from shardline.steps.table import STEPS

BASE = {"name": "churn", "source": "s3://data/rows.csv", "label": "churned", "root": "s3://work"}
INGEST = Node("ingest", STEPS["ingest"], {})
INGEST_AGAIN = Node("ingest_again", STEPS["ingest"], {})
VALIDATE = Node("validate", STEPS["validate"], {"ingest": "ingest"})
TRANSFORM = Node("transform", STEPS["transform"], {"ingest": "ingest_again"})
REWIRED = Graph([INGEST, INGEST_AGAIN, VALIDATE, TRANSFORM])

_DESCRIBE_DAG = """
import json, sys
from airflow.sdk import DAG
import shardline
from shardline.orchestration.airflow.dags import add_graph
from shardline.steps.graph import Graph, Node
from shardline.steps.table import STEPS

graph = Graph(Node(name, STEPS[step], inputs) for name, step, inputs in json.loads(sys.argv[1]))
with DAG("rewired") as dag:
    add_graph(dag, graph, shardline.load(json.loads(sys.argv[2])), pods=False, operator_args={})
tasks = {}
for task in dag.tasks:
    inputs = {port: output.operator.task_id for port, output in task.inputs.items()}
    tasks[task.task_id] = [task.step, task.node, inputs, sorted(task.upstream_task_ids)]
print(json.dumps(tasks))
"""


def names(graph):
    return " ".join(node.name for node in graph)


def recorded(root):
    return {path.stem: json.loads(path.read_text()) for path in root.glob("runs/*/*/*.json")}


@pytest.mark.parametrize(
    ("settings", "until", "expected"),
    [
        ({}, None, "ingest validate transform train export evaluate"),
        ({}, "validate", "ingest validate"),
        ({"predict": "s3://new"}, None, "ingest validate transform train export evaluate predict"),
        ({"predict": "s3://new"}, "publish", "ingest validate transform train export evaluate"),
    ],
)
def test_the_file_and_until_decide_the_nodes(settings, until, expected):
    assert names(graph_of(shardline.load(BASE | settings), until)) == expected


def test_until_takes_the_name_of_a_node():
    assert names(REWIRED.until("ingest_again")) == "ingest ingest_again"
    with pytest.raises(shardline.InputError, match="unknown step 'trian'; did you mean 'train'"):
        graph_of(shardline.load(BASE), "trian")


def test_each_node_waits_for_the_last_gate_before_it():
    graph = graph_of(shardline.load(BASE | {"publish": "s3://models", "predict": "s3://new"}))
    gates = [graph.gate_before(node) for node in graph]
    assert [gate.name if gate else None for gate in gates] == [None] * 2 + ["validate"] * 4 + ["evaluate"] * 2


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([INGEST, INGEST], "two nodes are named ingest"),
        ([INGEST, replace(VALIDATE, inputs={})], "must have exactly the inputs"),
        ([INGEST, TRANSFORM, INGEST_AGAIN], "reads ingest_again, which is no node before it"),
        ([INGEST, VALIDATE, replace(TRANSFORM, inputs={"ingest": "validate"})], "does not fit the input ingest"),
    ],
)
def test_a_graph_that_cannot_run_is_refused(nodes, message):
    with pytest.raises(ValueError, match=message):
        Graph(nodes)


def test_it_runs_here_and_each_node_has_its_own_record(tmp_path):
    pipeline = shardline.load(churn_pipeline(tmp_path, 60), root=tmp_path / "root")
    first_source = (tmp_path / "customers.csv").read_text()

    class RemovingARow(progress.Watcher):
        """Makes the second ingest's artifact differ from the first's."""

        def step_started(self, name):
            if name == "ingest_again":
                (tmp_path / "customers.csv").write_text("".join(first_source.splitlines(keepends=True)[:-1]))

    with progress.watched_by(RemovingARow()):
        results = local.run_graph(REWIRED, pipeline).steps
    assert results["ingest"].uri != results["ingest_again"].uri
    assert results["validate"].manifest.inputs["ingest"].uri == results["ingest"].uri
    assert results["transform"].manifest.inputs["ingest"].uri == results["ingest_again"].uri
    uris = {name: entry["uri"] for name, entry in recorded(tmp_path / "root").items()}
    assert uris == {name: result.uri for name, result in results.items()}


def test_it_compiles_for_kubeflow(tmp_path):
    compile_to(tmp_path / "out.yaml", REWIRED, shardline.load(BASE))
    spec = next(yaml.safe_load_all((tmp_path / "out.yaml").read_text()))
    tasks = {name.removeprefix("shardline-"): task for name, task in spec["root"]["dag"]["tasks"].items()}
    assert tasks.keys() == {"ingest", "ingest-again", "validate", "validate-gate", "transform"}
    assert tasks["transform"]["dependentTasks"] == ["shardline-ingest-again", "shardline-validate-gate"]
    source = tasks["transform"]["inputs"]["artifacts"]["ingest"]["taskOutputArtifact"]
    assert source == {"producerTask": "shardline-ingest-again", "outputArtifactKey": "dataset"}
    assert spec["deploymentSpec"]["executors"]["exec-shardline-ingest-again"]["container"]["args"][0] == "ingest"
    assert tasks["ingest-again"]["inputs"]["parameters"]["node"] == {"runtimeValue": {"constant": "ingest_again"}}
    assert "node" not in tasks["ingest"]["inputs"]["parameters"]


def test_a_task_of_either_orchestrator_is_recorded_under_its_nodes_name(tmp_path):
    file = churn_pipeline(tmp_path, 60)
    root = tmp_path / "root"
    run_kfp_task("ingest", tmp_path, pipeline=shardline.load(file, root=root).portable(), node="from_kubeflow")
    cli.shardline("step", "ingest", file, "--root", root, "--run=one", "--node=from_airflow")
    assert recorded(root).keys() == {"from_kubeflow", "from_airflow"}


def test_it_becomes_a_dag(tmp_path):
    nodes = [[node.name, node.step.name, node.inputs] for node in REWIRED]
    printed = Airflow(tmp_path, tmp_path, database=False).python(
        "-c", _DESCRIBE_DAG, json.dumps(nodes), json.dumps(BASE)
    )
    assert json.loads(printed.splitlines()[-1]) == {
        "ingest": ["ingest", "ingest", {}, []],
        "ingest_again": ["ingest", "ingest_again", {}, []],
        "validate": ["validate", "validate", {"ingest": "ingest"}, ["ingest"]],
        "transform": ["transform", "transform", {"ingest": "ingest_again"}, ["ingest_again", "validate"]],
    }
