"""What is in the components and in a compiled pipeline."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
import yaml
from kfp import compiler, components, dsl
from support import cli
from support.orchestrators import AWKWARD, REPOSITORY, example

import shardline
from shardline.orchestration import kubeflow
from shardline.orchestration.kubeflow import catalog
from shardline.orchestration.kubeflow.compiler import compile_to
from shardline.spec.secrets import PASSWORD_VARIABLE
from shardline.steps import table
from shardline.steps.graph import graph_of

BASE = {"name": "Churn_v1.2", "source": "s3://data/customers.csv", "label": "churned", "root": "s3://work"}
WINDOW = {"params": {"start": "2026-01-01", "end": "2026-02-01"}, "source": "s3://data/{end}.csv"}


class Compiled:
    def __init__(self, path):
        self.text = path.read_text()
        self.spec, *platform = yaml.safe_load_all(self.text)
        self.form = self.spec["root"]["inputDefinitions"]["parameters"]
        tasks = self.spec["root"]["dag"]["tasks"].values()
        self.tasks = {task["taskInfo"]["name"].removeprefix("shardline-"): task for task in tasks}
        self.pods = platform[0]["platforms"]["kubernetes"]["deploymentSpec"]["executors"] if platform else {}

    def container(self, step):
        return self.spec["deploymentSpec"]["executors"][f"exec-shardline-{step}"]["container"]


@pytest.fixture
def compiled(tmp_path):
    def compile_(pipeline, **options):
        if isinstance(pipeline, dict):
            settings = shardline.load(BASE | pipeline)
            compile_to(tmp_path / "out.yaml", graph_of(settings), settings, **options)
        else:
            compiler.Compiler().compile(pipeline, str(tmp_path / "out.yaml"))
        return Compiled(tmp_path / "out.yaml")

    return compile_


def test_the_components_folder_is_current():
    folder = REPOSITORY / "components"
    found = {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}
    assert found == catalog.contents(), "run `make components`"


@pytest.mark.parametrize("step", table.STEPS.values(), ids=table.STEPS)
def test_each_component_loads_with_typed_outputs_and_cannot_be_cached_by_mistake(step):
    loaded = components.load_component_from_file(REPOSITORY / "components" / step.name / "component.yaml")
    types = {name: output.type.partition("@")[0] for name, output in loaded.component_spec.outputs.items()}
    assert types.items() >= {"uri": "String", "metrics": "system.Metrics", "report": "system.HTML"}.items()
    assert types[step.output] == f"system.{step.output.title()}"
    with pytest.raises(TypeError, match="required argument: run_id"):
        loaded(pipeline="s3://bucket/pipeline.yaml")


def test_a_component_from_python_is_never_cached(compiled):
    @dsl.pipeline
    def alone(text: str):
        kubeflow.component("ingest")(pipeline=text)

    task = compiled(alone).tasks["ingest"]
    assert not task["cachingOptions"].get("enableCache")
    assert task["inputs"]["parameters"]["run_id"] == {"runtimeValue": {"constant": dsl.PIPELINE_JOB_ID_PLACEHOLDER}}


@pytest.mark.parametrize("form", [dict, Path, str])
def test_a_lone_transform_needs_no_name_or_source_and_does_need_a_root(compiled, tmp_path, monkeypatch, form):
    settings = {"label": "churned", "resources": {"image": "mine:1"}}
    monkeypatch.chdir(tmp_path)
    Path("features.yaml").write_text(json.dumps(settings))

    def alone(**arguments):
        def graph(rows: str):
            pipeline = settings if form is dict else form("features.yaml")
            kubeflow.component("transform")(pipeline=pipeline, ingest_uri=rows, **arguments)

        return dsl.pipeline(graph)

    assert compiled(alone(root="s3://work")).container("transform")["image"] == "mine:1"
    with pytest.raises(shardline.InputError, match="transform has no root"):
        alone()


@pytest.mark.parametrize(("step", "missing"), [("ingest", "source"), ("export", "name")])
def test_a_step_that_uses_the_source_or_the_name_needs_it(step, missing):
    with pytest.raises(shardline.InputError, match=f"^{missing}: is required$"):
        kubeflow.component(step)(pipeline={"label": "churned"}, root="s3://work")


def test_ingest_needs_no_source_in_the_file_if_an_input_gives_it(compiled):
    @dsl.pipeline
    def alone(rows: str):
        kubeflow.component("ingest")(pipeline={"label": "churned"}, source=rows, root="s3://work")

    assert compiled(alone).tasks["ingest"]["inputs"]["parameters"]["source"] == {"componentInputParameter": "rows"}


def test_the_form_is_typed_and_described(compiled):
    params = WINDOW["params"] | {"share": 0.5, "strict": True, "limit": 3, "note": AWKWARD}
    form = compiled({"params": params, "train": {"epochs": 7}}).form
    assert {name: (field["parameterType"], field["defaultValue"]) for name, field in form.items()} == {
        "source": ("STRING", BASE["source"]),
        "root": ("STRING", "s3://work"),
        "epochs": ("NUMBER_INTEGER", 7),
        "workers": ("NUMBER_INTEGER", 1),
        "start": ("STRING", "2026-01-01"),
        "end": ("STRING", "2026-02-01"),
        "share": ("NUMBER_DOUBLE", 0.5),
        "strict": ("BOOLEAN", True),
        "limit": ("NUMBER_INTEGER", 3),
        "note": ("STRING", AWKWARD),
    }
    assert all(field["description"] for field in form.values())


def test_the_pipeline_file_holds_nothing_to_expand(compiled):
    task = compiled({"params": {"note": AWKWARD}}).tasks["ingest"]
    text = task["inputs"]["parameters"]["pipeline"]["runtimeValue"]["constant"]
    assert "$" not in text
    assert "{{" not in text
    assert json.loads(text)["params"]["note"] == AWKWARD


def test_a_window_follows_the_scheduled_time(compiled):
    done = compiled(WINDOW, window="30d")
    assert [done.form[name]["defaultValue"] for name in ("start", "end", "window")] == ["", "", "30d"]
    time = done.tasks["ingest"]["inputs"]["parameters"]["scheduled_time"]["runtimeValue"]["constant"]
    assert time == dsl.PIPELINE_JOB_SCHEDULE_TIME_UTC_PLACEHOLDER


def test_resources_are_set_per_step(compiled):
    train = {"gpus": 2, "memory": "32Gi", "node_selector": {"pool": "gpu"}, "env": {"B": 2}, "retries": 0}
    resources = {
        "registry": "example.com/ml",
        "tag": "7",
        "cpu": 2,
        "memory": "4Gi",
        "env": {"A": "1"},
        "secrets": {"aws": ["AWS_ACCESS_KEY_ID"]},
        "volumes": {"/data": "claim"},
        "pull_secrets": ["pull"],
        "steps": {"train": train, "export": {"image": "mine:1"}},
    }
    source = {"uri": "postgresql://me@db/shop", "password": {"kubernetes_secret": "warehouse", "key": "reader"}}
    done = compiled({"resources": resources, "source": source})
    images = [done.container(step)["image"] for step in ("ingest", "train", "export", "evaluate")]
    ours = "example.com/ml/shardline-{}:7".format
    assert images == [ours("data"), ours("tensorflow-cuda"), "mine:1", ours("onnx")]
    given = done.container("train")["resources"]
    assert (given["resourceCpuRequest"], given["resourceMemoryLimit"]) == ("2", "32Gi")
    assert (given["accelerator"]["resourceType"], given["accelerator"]["resourceCount"]) == ("nvidia.com/gpu", "2")
    assert {each["name"] for each in done.container("train")["env"]} == {"A", "B"}
    assert done.pods["exec-shardline-train"]["nodeSelector"]["labels"] == {"pool": "gpu"}
    assert "retryPolicy" not in done.tasks["train"]
    assert done.tasks["ingest"]["retryPolicy"]["maxRetryCount"] == 2

    def secrets(step):
        listed = done.pods[f"exec-shardline-{step}"]["secretAsEnv"]
        return {key["envVar"]: (each["secretName"], key["secretKey"]) for each in listed for key in each["keyToEnv"]}

    assert secrets("train") == {"AWS_ACCESS_KEY_ID": ("aws", "AWS_ACCESS_KEY_ID")}
    assert secrets("ingest") == secrets("train") | {PASSWORD_VARIABLE: ("warehouse", "reader")}


def joins_with(password):
    source = {"uri": "postgresql://me@db/shop", "table": "plans", "password": password}
    return {"joins": {"plan": {"source": source, "key": "plan"}}}


def test_join_stands_between_ingest_and_the_steps_that_read_rows(compiled):
    done = compiled(joins_with({"kubernetes_secret": "shop"}) | {"resources": {"steps": {"join": {"memory": "9Gi"}}}})
    producers = {}
    for name, task in done.tasks.items():
        rows = task["inputs"].get("artifacts", {}).get("ingest")
        if rows:
            producers[name] = rows["taskOutputArtifact"]["producerTask"].removeprefix("shardline-")
    assert producers == {"join": "ingest"} | dict.fromkeys(["validate", "transform", "export", "evaluate"], "join")
    assert done.container("join")["resources"]["resourceMemoryLimit"] == "9Gi"
    assert [name for name, pod in done.pods.items() if "secretAsEnv" in pod] == ["exec-shardline-join"]


def test_a_joins_airflow_connection_is_refused_by_its_key(compiled):
    with pytest.raises(shardline.InputError, match=r"joins\.plan\.source\.password: Kubeflow has no Airflow"):
        compiled(joins_with({"airflow_connection": "shop"}))


@pytest.mark.parametrize(
    ("train", "image", "gpus"),
    [
        ({"workers": 2, "gpus_per_worker": 2}, "tensorflow-cuda", "4"),
        ({"workers": 2, "gpus_per_worker": 2, "launcher": "kubernetes"}, "tensorflow-cuda", None),
        ({"framework": "torch"}, "torch", None),
    ],
)
def test_the_train_section_picks_the_image_and_the_gpus(compiled, train, image, gpus):
    container = compiled({"train": train, "export": "onnx"}).container("train")
    assert f"shardline-{image}:" in container["image"]
    assert container.get("resources", {}).get("accelerator", {}).get("resourceCount") == gpus


@pytest.mark.parametrize(("uri", "image"), [("postgresql://db/shop", "data"), ("jdbc:h2:mem:shop", "databases")])
def test_the_database_picks_the_image_of_ingest(compiled, uri, image):
    done = compiled({"source": {"uri": uri, "table": "orders"}})
    assert f"shardline-{image}:" in done.container("ingest")["image"]
    assert "shardline-data:" in done.container("transform")["image"]


def test_a_users_preprocessing_gets_the_tensorflow_image(compiled):
    done = compiled({"features": {"module": "mine.py"}, "code": {"mine.py": "def preprocessing_fn(x): return x"}})
    assert "shardline-tensorflow:" in done.container("transform")["image"]


def test_a_new_gate_in_the_table_guards_the_steps_after_it(compiled):
    audit = replace(table.STEPS["validate"], name="audit", summary="Check the rows.")
    ingest, *rest = table.STEPS.values()
    with mock.patch.dict(table.STEPS, {step.name: step for step in (ingest, audit, *rest)}, clear=True):
        done = compiled({})
    assert "shardline-audit-gate" in done.tasks["validate"]["dependentTasks"]
    assert "retryPolicy" not in done.tasks["audit-gate"]


def test_each_task_is_shown_by_its_own_name_as_back_ends_up_to_2_5_need(compiled):
    tasks = compiled({"publish": "s3://models"}).spec["root"]["dag"]["tasks"]
    assert [task["taskInfo"]["name"] for task in tasks.values()] == list(tasks)


def test_retries_set_no_deadline_on_a_long_training_and_no_field_that_2_17_refuses(compiled):
    policy = compiled({}).tasks["train"]["retryPolicy"]
    assert int(policy["backoffMaxDuration"].removesuffix("s")) >= 365 * 86_400
    assert "policy" not in policy


def test_a_pod_with_several_gpus_has_shared_memory_and_may_use_their_nodes(compiled):
    pod = compiled({"train": {"gpus_per_worker": 2, "kubernetes": {"shared_memory": "4Gi"}}}).pods[
        "exec-shardline-train"
    ]
    [memory] = pod["emptyDirMounts"]
    assert (memory["mountPath"], memory["medium"], memory["sizeLimit"]) == ("/dev/shm", "Memory", "4Gi")
    assert pod["tolerations"] == [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--kfp-version", "2.4.1"], 2, "2.4.1 is too old for Shardline; upgrade it to 2.5"),
        (["--kfp-version", "2.16.1", "--window", "1d"], 2, "which --window needs; upgrade it to 2.17"),
        (["--kfp-version", "latest"], 2, "write one like 2.17"),
        (["--window", "1d"], 0, "--window needs Kubeflow Pipelines 2.17"),
        (
            ["--kfp-version", "2.5", "--set", "train.model=gbdt", "--set", "resources.gpus=1"],
            0,
            "holds 1 GPU and uses none",
        ),
    ],
)
def test_the_command_says_what_the_back_end_cannot_run(tmp_path, arguments, status, message):
    file = tmp_path / "pipeline.yaml"
    file.write_text(json.dumps(BASE | WINDOW))
    assert message in cli.shardline("compile", file, "-o", tmp_path / "out.yaml", *arguments, status=status).stderr
    assert (tmp_path / "out.yaml").exists() == (status == 0)


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"resources": {"steps": {"trian": {"cpu": 1}}}}, {}, "resources.steps.trian: .* did you mean 'train'"),
        ({"resources": {"memory": "8GB"}}, {}, "resources.memory: '8GB' is not an amount of memory, like 8Gi"),
        ({"source": {"uri": "s3://a", "password": {"airflow_connection": "db"}}}, {}, "use `kubernetes_secret`"),
        ({"source": {"uri": "postgresql://me:typed@db/shop", "table": "t"}}, {}, "name it in `source.password`"),
        ({"params": {"from": "a"}}, {}, "params.from: cannot be the name"),
        ({"params": {"long": "a" * 200_000}}, {}, "a container can be handed"),
        ({}, {"window": "1d"}, "a window needs the parameters"),
        (WINDOW, {"window": "1 month"}, "write one like"),
    ],
)
def test_what_cannot_run_is_refused(compiled, settings, options, message):
    with pytest.raises(shardline.InputError, match=message):
        compiled(settings, **options)


def test_the_examples_compile(compiled):
    assert {"2 epochs", "20 epochs"} == set(compiled(example("whole_pipeline.py")["short_and_long"]).tasks)
    assert {"make-orders", "transform", "read-shards"} == set(compiled(example("own_steps.py")["own_steps"]).tasks)


def test_the_command_warns_of_local_paths_and_spares_its_input(tmp_path):
    file = tmp_path / "pipeline.yaml"
    file.write_text(json.dumps(BASE | {"source": "customers.csv"}))
    done = cli.shardline("compile", file, "-o", tmp_path / "out.yaml", "--until", "transform")
    assert "which a pod cannot see" in done.stderr
    assert Compiled(tmp_path / "out.yaml").tasks.keys() >= {"ingest", "transform"}
    assert "is the pipeline file itself" in cli.shardline("compile", file, "-o", file, status=2).stderr


def test_compiling_loads_no_data_library_and_opens_no_connection(tmp_path):
    script = f"""
import sys, kfp
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sys.exit(event))
from shardline.orchestration import kubeflow
kfp.compiler.Compiler().compile(kubeflow.pipeline({str(REPOSITORY / "pipelines/flights.yaml")!r}), "out.yaml")
print(sorted({{"tensorflow", "apache_beam", "duckdb", "keras", "pyarrow", "s3fs"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "[]\n"
