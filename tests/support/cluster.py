"""A namespace of a real cluster, made from infra/kubernetes and driven by `kubectl`."""

import json
import os
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import shardline
from support.programs import wait_until
from support.training import pipeline

OVERLAYS = Path(__file__).parents[2] / "infra/kubernetes"
NOWHERE = {"node_selector": {"shardline/pool": "none"}}
"""Settings for pods that no node will take."""


def eventually(ready, what):
    """Each look starts a process, so it looks seldom."""
    return wait_until(lambda: ready() or time.sleep(2), what, 900)


@contextmanager
def new_namespace(overlay, images, variables):
    space = Namespace(f"shardline-test-{uuid.uuid4().hex[:8]}", images, variables)
    space.apply(overlay)
    try:
        space.add_store_secret()
        eventually(lambda: space.kubectl("get", "serviceaccount", "default", "--ignore-not-found"), "its own account")
        yield space
    finally:
        space.kubectl("delete", "namespace", space.name, "--wait=false")


class Namespace:
    secret = "shardline-test-store"

    def __init__(self, name, images, variables):
        self.name = name
        self.images = images
        self.variables = variables
        self.secrets = {self.secret: list(variables)}

    def kubectl(self, *args, input=None, check=True):
        command = ["kubectl", "--namespace", self.name, *map(str, args)]
        return subprocess.run(command, input=input, stdout=subprocess.PIPE, text=True, check=check).stdout

    def apply(self, overlay):
        with tempfile.TemporaryDirectory() as folder:
            document = {"namespace": self.name, "resources": [os.path.relpath(OVERLAYS / overlay, folder)]}
            Path(folder, "kustomization.yaml").write_text(json.dumps(document))
            self.kubectl("apply", "--kustomize", folder)

    def put(self, kind, name, **fields):
        document = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}
        self.kubectl("apply", "--filename", "-", input=json.dumps(document))

    def add_store_secret(self):
        self.put("Secret", self.secret, stringData=self.variables)

    def get(self, what, *args):
        return json.loads(self.kubectl("get", what, *args, "--output", "json"))["items"]

    def image(self, name):
        return f"{self.images['registry']}/shardline-{name}:{self.images['tag']}"

    def workers(self):
        return self.get("pods", "--selector", "app.kubernetes.io/component=training")

    def assert_no_job(self, kind="jobs"):
        ours = ("--selector", "app.kubernetes.io/managed-by=shardline")
        eventually(lambda: not self.get(f"{kind},services,pods", *ours), "the job and its pods to go")

    def from_outside(self, launcher="kubernetes", image="tensorflow", **pods):
        """The `train` settings for a step that runs in this process."""
        pods |= {"namespace": self.name, "image": self.image(image), "secrets": self.secrets}
        return {"launcher": launcher, "kubernetes": pods}

    def start_step(self, name, shards, root, settings, env={}):
        """The train step as a pod. It runs under a shell, because a container's first process cannot be killed."""
        text = shardline.load(pipeline(root, **settings) | {"resources": {"env": env}}).portable()
        step = ["shardline", "step", "train", "/pipeline/p.yaml", "--input", f"transform={shards}", "--json"]
        store = [
            {"name": key, "valueFrom": {"secretKeyRef": {"name": self.secret, "key": key}}} for key in self.variables
        ]
        container = {
            "name": "main",
            "image": self.image(settings.get("framework", "tensorflow")),
            "command": ["sh", "-c", '"$@" & echo $! > /tmp/pid; wait $!', "sh", *step],
            "env": store,
            "volumeMounts": [{"name": "pipeline", "mountPath": "/pipeline"}],
        }
        spec = {
            "serviceAccountName": "shardline",
            "restartPolicy": "Never",
            # The workers inherit this, so any container that an operator adds to their pods must bear it too.
            "securityContext": {"runAsNonRoot": True},
            "containers": [container],
            "volumes": [{"name": "pipeline", "configMap": {"name": name}}],
        }
        self.put("ConfigMap", name, data={"p.yaml": text})
        self.put("Pod", name, spec=spec)

    def running(self, pod):
        return self.kubectl("get", "pod", pod, "--output", "jsonpath={.status.phase}") in ("Pending", "Running")

    def kill_step(self, pod):
        self.kubectl("exec", pod, "--", "sh", "-c", "kill -9 $(cat /tmp/pid)", check=False)
        eventually(lambda: not self.running(pod), "the launcher to die")
