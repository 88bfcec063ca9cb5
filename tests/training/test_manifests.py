"""The jobs that launchers make and the files under infra/, against their makers' own models and tools."""

import json
import re
import subprocess
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import kubernetes
import pytest
from kubeflow.training import api_client
from kubeflow_trainer_api import models
from ruamel.yaml import YAML
from support.programs import conda
from support.training import train, write_shards

from shardline import InputError
from shardline.doctor.permissions import FOR_PIPELINES, Permission, for_launcher
from shardline.spec.train import TrainSettings
from shardline.training.assignment import Assignment
from shardline.training.launchers import manifests, workload
from shardline.training.launchers.manifests import KINDS
from shardline.training.recipe import Recipe

INFRA = Path(__file__).parents[2] / "infra"
PODS = {
    "cpu": "1500m",
    "memory": "8Gi",
    "shared_memory": "2Gi",
    "node_selector": {"pool": "gpu"},
    "tolerations": [{"key": "spot", "value": True, "effect": "NoSchedule"}],
    "env": {"PRICE": "$(HOME)"},
    "secrets": {"tracker": ["TRACKER_KEY"]},
    "labels": {"kueue.x-k8s.io/queue-name": "nightly"},
    "deadline": "6h",
}
OWN_POD = {
    "spec": {
        "serviceAccountName": "shardline",
        "imagePullSecrets": [{"name": "registry"}],
        "volumes": [{"name": name, "secret": {"secretName": name}} for name in ("cloud", "database")]
        + [{"name": "artifacts", "persistentVolumeClaim": {"claimName": "artifacts"}}],
        "containers": [
            {"name": "wait", "image": "argoexec"},
            {
                "name": "main",
                "image": "registry.example/shardline-tensorflow-cuda:1",
                "env": [
                    {"name": "AWS_SECRET_ACCESS_KEY", "valueFrom": {"secretKeyRef": {"name": "s3", "key": "secret"}}},
                    {"name": "GOOGLE_APPLICATION_CREDENTIALS", "value": "/cloud/key.json"},
                    {"name": "AWS_WEB_IDENTITY_TOKEN_FILE", "value": "/var/run/token"},
                    {"name": "SHARDLINE_SOURCE_PASSWORD", "value": "hunter2"},
                ],
                "volumeMounts": [
                    {"name": name, "mountPath": f"/{name}"} for name in ("cloud", "database", "artifacts")
                ],
            },
        ],
    }
}


def described(launcher="kubernetes", root="/artifacts", own_pod=OWN_POD):
    framework = "torch" if launcher == "pytorchjob" else "tensorflow"
    settings = TrainSettings(launcher=launcher, framework=framework, workers=3, gpus_per_worker=2, kubernetes=PODS)
    places = {"shards": f"{root}/transform/a/b", "folder": f"{root}/_checkpoints/c"}
    env = {"HTTPS_PROXY": "http://proxy:3128", "PRICE": "the step's"}
    assignment = Assignment(
        pipeline="Late_Flights." * 4, recipe=Recipe(settings=settings), batch_size=64, env=env, **places
    )
    return workload.describe(assignment, ["assignment.json", "digest"], own_pod)


def through(client, document, model):
    """The model drops what it does not know, so a misspelt field does not come back."""
    return client.sanitize_for_serialization(client.deserialize(SimpleNamespace(data=json.dumps(document)), model))


ROUND_TRIPS = {
    "kubernetes": lambda job: through(kubernetes.client.ApiClient(), job, "V1Job"),
    "trainjob": lambda job: models.TrainerV1alpha1TrainJob.from_dict(job).to_dict(),
    "tfjob": lambda job: through(api_client.ApiClient(), job, "KubeflowOrgV1TFJob"),
    "pytorchjob": lambda job: through(api_client.ApiClient(), job, "KubeflowOrgV1PyTorchJob"),
}


@pytest.mark.parametrize("launcher", KINDS)
def test_each_kind_fits_its_makers_model_and_holds_the_settings(launcher):
    job = KINDS[launcher].manifest(described(launcher))
    assert ROUND_TRIPS[launcher](job) == job
    misspelt = job | {"spec": job["spec"] | {"workers": 3}}
    assert ROUND_TRIPS[launcher](misspelt) != misspelt
    for expected in (
        '"activeDeadlineSeconds": 21600',
        '"limits": {"memory": "8Gi", "nvidia.com/gpu": "2"}',
        '"nodeSelector": {"pool": "gpu"}',
        '{"key": "spot", "operator": "Equal", "value": "true", "effect": "NoSchedule"}',
        '{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}',
        '{"medium": "Memory", "sizeLimit": "2Gi"}',
        '"mountPath": "/dev/shm"',
        '"serviceAccountName": "shardline"',
        '"kueue.x-k8s.io/queue-name": "nightly"',
    ):
        assert expected in json.dumps(job)


@pytest.mark.parametrize(
    ("launcher", "hosts"),
    [
        ("kubernetes", "JOB-0.JOB JOB-1.JOB JOB-2.JOB"),
        ("trainjob", "JOB-node-0-0.JOB JOB-node-0-1.JOB JOB-node-0-2.JOB"),
        ("tfjob", "JOB-worker-0 JOB-worker-1 JOB-worker-2"),
        ("pytorchjob", "JOB-worker-0 JOB-worker-1 JOB-worker-2"),
    ],
)
def test_workers_are_told_the_names_that_each_controller_gives(launcher, hosts):
    wanted = described(launcher)
    assert wanted.pod.container["args"][2:] == hosts.replace("JOB", wanted.name).split()


def test_the_name_is_a_short_dns_label_that_follows_the_step_alone():
    assert re.fullmatch(r"[a-z][a-z0-9-]{0,40}[a-z0-9]", described().name)
    assert described().name == described("tfjob").name != described(root="/artifacts/other").name


def test_workers_inherit_the_way_to_the_artifacts_and_no_other_secret():
    wanted = described()
    env = {variable["name"]: variable for variable in wanted.pod.container["env"]}
    assert env.keys() == {
        "AWS_SECRET_ACCESS_KEY",
        "GOOGLE_APPLICATION_CREDENTIALS",
        "HTTPS_PROXY",
        "PRICE",
        "TRACKER_KEY",
    }
    assert env["AWS_SECRET_ACCESS_KEY"]["valueFrom"] == {"secretKeyRef": {"name": "s3", "key": "secret"}}
    assert env["PRICE"]["value"] == "$$(HOME)"
    assert [volume["name"] for volume in wanted.pod.spec["volumes"]] == [
        "cloud",
        "artifacts",
        "shardline-shared-memory",
    ]
    assert wanted.pod.container["image"] == "registry.example/shardline-tensorflow-cuda:1"
    assert manifests.KINDS["kubernetes"].spec(wanted)["template"]["spec"]["automountServiceAccountToken"] is False


def test_what_the_pods_could_not_use_is_refused():
    with pytest.raises(InputError, match="the workers' pods cannot reach /home/me/_checkpoints"):
        described(root="/home/me")
    with pytest.raises(InputError, match=r"train\.kubernetes\.image: is required"):
        described(own_pod=None)


def test_having_no_cluster_is_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    with pytest.raises(InputError, match=r"train\.launcher: found no Kubernetes cluster"):
        train(write_shards(tmp_path, [30]), tmp_path, launcher="kubernetes")


def built(overlay):
    text = subprocess.check_output([conda("kustomize") / "bin/kustomize", "build", INFRA / "kubernetes" / overlay])
    return list(YAML(typ="safe").load_all(text))


@pytest.mark.parametrize(
    ("overlay", "namespace"), [("trainer", "shardline"), ("dev", "shardline-dev"), ("kubeflow", "kubeflow")]
)
def test_the_overlays_build_into_objects_that_the_api_knows(overlay, namespace):
    objects = {each["kind"]: each for each in built(overlay)}
    assert objects["RoleBinding"]["subjects"][0]["namespace"] == namespace
    if overlay == "kubeflow":
        assert "Namespace" not in objects
    else:
        assert objects["Namespace"]["metadata"]["name"] == namespace
    assert objects["NetworkPolicy"]["spec"]["podSelector"]["matchLabels"].items() <= described().labels.items()
    for each in built(overlay):
        if each["kind"] == "TrainingRuntime":
            assert models.TrainerV1alpha1TrainingRuntime.from_dict(each).to_dict() == each
        else:
            assert through(kubernetes.client.ApiClient(), each, f"V1{each['kind']}") == each


def test_the_roles_grant_just_what_doctor_asks_for():
    rules = [rule for each in built("base") if each["kind"] == "Role" for rule in each["rules"]]
    granted = {
        Permission(*parts)
        for rule in rules
        for parts in product(rule["verbs"], rule["resources"], rule["apiGroups"], rule.get("resourceNames", [""]))
    }
    for_launchers = {permission for kind in KINDS.values() for permission in for_launcher(kind)}
    assert granted == for_launchers | set(FOR_PIPELINES)
