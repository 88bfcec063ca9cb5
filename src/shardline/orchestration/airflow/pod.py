"""A step in a pod of its own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowException, AirflowSkipException
from kubernetes import client as k8s

from shardline.errors import InputError
from shardline.orchestration.airflow.base import BaseStepOperator, Call, without_retry
from shardline.orchestration.tasks import resources_of, unshared
from shardline.orchestration.transport import PIPELINE_VARIABLE
from shardline.spec.resources import unexpanded
from shardline.steps.table import STEPS
from shardline.store.artifact import digest

# The result comes back in the pod's status, so no XCom sidecar, with an image and rights of its own, is needed.
_TERMINATION_LOG = "/dev/termination-log"
_SECONDS_TO_PULL = 900


class StepPodOperator(BaseStepOperator, KubernetesPodOperator):
    """Runs one step in a pod that has the pipeline file's `resources`.

    It takes the arguments of `BaseStepOperator` and those of `KubernetesPodOperator`, which win over `resources`.
    """

    template_fields: Sequence[str] = (*BaseStepOperator.template_fields, *KubernetesPodOperator.template_fields)

    def __init__(self, *, startup_timeout_seconds: int = _SECONDS_TO_PULL, **kwargs: Any) -> None:
        if kwargs.get("deferrable"):
            raise InputError("StepPodOperator cannot be deferred; leave `deferrable` out")
        super().__init__(startup_timeout_seconds=startup_timeout_seconds, **kwargs)
        self.deferrable = self.log_pod_spec_on_failure = False
        self.do_xcom_push = True
        self._secret: str | None = None
        resources_of(STEPS[self.step], self.pipeline)  # So that a wrong section fails when the DAG is parsed.

    def execute(self, context: Context) -> str:
        # Templates have been rendered by now, so nothing that is set from here on is taken for one.
        call = self.prepare(context)
        self._describe(call)
        self.do_xcom_push = False  # To KubernetesPodOperator it means a sidecar, and to Airflow the returned URI.
        try:
            with self._lending(call.secrets, context):
                super().execute(context)
        except AirflowSkipException:
            raise
        except AirflowException:
            if not self._termination():
                raise
        finally:
            self.do_xcom_push = True
        if not (ended := self._termination()):
            raise AirflowException(f"the pod of {self.step} went away before it had finished")
        if ended.reason == "OOMKilled":
            raise AirflowException(f"{self.step} ran out of memory; raise `resources.steps.{self.step}.memory`")
        return self.conclude(context, call, ended.exit_code, ended.message)

    def get_or_create_pod(self, pod_request_obj: k8s.V1Pod, context: Context) -> k8s.V1Pod:
        pod = super().get_or_create_pod(pod_request_obj, context)
        if self._secret:  # Should this worker die, the Secret still goes when the pod does.
            uid = self.pod_manager.read_pod(pod).metadata.uid
            owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.metadata.name, "uid": uid}
            patch = {"metadata": {"ownerReferences": [owner]}}
            self.client.patch_namespaced_secret(self._secret, pod.metadata.namespace, patch)
        return pod

    def _describe(self, call: Call) -> None:
        own = resources_of(STEPS[self.step], call.pipeline)
        with without_retry():
            mounted = self.volume_mounts or self.pod_template_file or self.pod_template_dict or self.full_pod_spec
            if (root := unshared(call.pipeline).get("root")) and not mounted:
                raise InputError(f"pods cannot share the root {root}; give an s3:// or gs:// URI, or mount a volume")
        self.name = self.name or f"{call.pipeline.name[:40]}-{self.step}"
        self.image = self.image or own.image
        self.cmds = ["shardline"]
        self.arguments = [unexpanded(argument) for argument in (*call.arguments, f"--result={_TERMINATION_LOG}")]
        variables = {**own.env, PIPELINE_VARIABLE: call.packed}
        self.env_vars = [
            *(k8s.V1EnvVar(name, unexpanded(value)) for name, value in variables.items()),
            *(_from_secret(name, secret, key) for secret, keys in own.secrets.items() for name, key in keys.items()),
            *self.env_vars,
        ]
        requests = {name: value for name, value in {"cpu": own.cpu, "memory": own.memory}.items() if value}
        limits = {
            name: str(value) for name, value in {"memory": own.memory, "nvidia.com/gpu": own.gpus}.items() if value
        }
        self.container_resources = self.container_resources or k8s.V1ResourceRequirements(
            requests=requests, limits=limits
        )
        self.service_account_name = self.service_account_name or own.service_account
        self.node_selector = own.node_selector | self.node_selector
        self.image_pull_secrets = [*self.image_pull_secrets, *map(k8s.V1LocalObjectReference, own.pull_secrets)]
        sources = {
            folder: {"secret": k8s.V1SecretVolumeSource(secret_name=name)} for folder, name in own.secret_files.items()
        }
        for folder, claim in own.volumes.items():
            sources[folder] = {"persistent_volume_claim": k8s.V1PersistentVolumeClaimVolumeSource(claim)}
        for index, (folder, source) in enumerate(sources.items()):
            self.volumes = [*self.volumes, k8s.V1Volume(name=f"shardline-{index}", **source)]
            self.volume_mounts = [*self.volume_mounts, k8s.V1VolumeMount(name=f"shardline-{index}", mount_path=folder)]

    @contextmanager
    def _lending(self, secrets: dict[str, str], context: Context) -> Iterator[None]:
        """Hand over the connections' values in a Secret that lasts as long as the task, and not in the pod's spec."""
        if not secrets:
            yield
            return
        # The name is the same on every try, so that a pod which a retry reattaches to finds it.
        name = f"shardline-{digest([self.dag_id, self.task_id, context['run_id'], context['ti'].map_index])}"
        self.env_vars += [_from_secret(variable, name, variable) for variable in secrets]
        self.name = self._set_name(self.name)
        self.pod_request_obj = self.build_pod_request_obj(context)
        namespace = self.pod_request_obj.metadata.namespace
        self._remove_secret(name, namespace)
        try:
            body = k8s.V1Secret(metadata=k8s.V1ObjectMeta(name=name), string_data=secrets)
            self.client.create_namespaced_secret(namespace, body)
        except k8s.ApiException as error:
            problem = f"cannot create a Secret in {namespace} for the connections: {error.status} {error.reason}"
            raise AirflowException(f"{problem}; let Airflow create, patch and delete Secrets there") from None
        self._secret = name
        try:
            yield
        finally:
            self._remove_secret(name, namespace)

    def _remove_secret(self, name: str, namespace: str) -> None:
        with suppress(k8s.ApiException):
            self.client.delete_namespaced_secret(name, namespace)

    def _termination(self) -> k8s.V1ContainerStateTerminated | None:
        statuses = self.remote_pod and self.remote_pod.status and self.remote_pod.status.container_statuses
        return next((each.state.terminated for each in statuses or () if each.name == self.base_container_name), None)


def _from_secret(variable: str, secret: str, key: str) -> k8s.V1EnvVar:
    source = k8s.V1EnvVarSource(secret_key_ref=k8s.V1SecretKeySelector(name=secret, key=key))
    return k8s.V1EnvVar(variable, value_from=source)
