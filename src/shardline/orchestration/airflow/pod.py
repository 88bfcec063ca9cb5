"""A step in a pod of its own."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.providers.cncf.kubernetes.pod_generator import PodGenerator
from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowException, AirflowSkipException
from kubernetes import client as k8s

from shardline.cluster import specs
from shardline.cluster.pods import why_pending
from shardline.errors import InputError
from shardline.orchestration import gpus, transport
from shardline.orchestration.airflow import pod_failures
from shardline.orchestration.airflow.base import BaseStepOperator, Call, without_retry
from shardline.orchestration.step_pods import resources_of, unshared_paths, warnings_of
from shardline.orchestration.transport import PIPELINE_VARIABLE
from shardline.spec.pipeline import Pipeline
from shardline.steps.table import STEPS, Step
from shardline.store.artifact import digest

_SECONDS_TO_PULL = 900
_MOST_NAME_CHARACTERS = 40


class StepPodOperator(BaseStepOperator, KubernetesPodOperator):
    """Runs one step in a pod that has the pipeline file's `resources`.

    It takes the arguments of `BaseStepOperator` and those of `KubernetesPodOperator`, which win over `resources`.
    """

    template_fields: Sequence[str] = (*BaseStepOperator.template_fields, *KubernetesPodOperator.template_fields)

    def __init__(self, *, startup_timeout_seconds: int = _SECONDS_TO_PULL, **kwargs: Any) -> None:
        if kwargs.get("deferrable"):
            raise InputError("StepPodOperator cannot be deferred; leave `deferrable` out")
        super().__init__(startup_timeout_seconds=startup_timeout_seconds, **kwargs)
        self.deferrable = False
        self.log_pod_spec_on_failure = False
        self.do_xcom_push = True
        self._secret_name: str | None = None
        resources_of(STEPS[self.step], self.pipeline)  # So that a wrong section fails when the DAG is parsed.

    def execute(self, context: Context) -> str:
        # Templates have been rendered by now, so nothing that is set from here on is taken for one.
        call = self.prepare(context)
        self._apply_resources(call)
        # To KubernetesPodOperator this flag means a sidecar, and to Airflow that the returned URI is kept. The result
        # comes back in the pod's status, so no sidecar, with an image and rights of its own, is needed.
        self.do_xcom_push = False
        try:
            with pod_failures.explained(self.step, self.kubernetes_conn_id):
                self._run_pod(call, context)
        except AirflowSkipException:
            raise
        except AirflowException:
            if not self._termination():
                raise
        finally:
            self.do_xcom_push = True

        ended = self._termination()
        if ended is None:
            raise pod_failures.unfinished(self.step, self.remote_pod)
        if ended.reason == "OOMKilled":
            raise AirflowException(f"{self.step} ran out of memory; raise `resources.steps.{self.step}.memory`")
        return self.conclude(context, call, ended.exit_code, ended.message)

    def get_or_create_pod(self, pod_request_obj: k8s.V1Pod, context: Context) -> k8s.V1Pod:
        pod = super().get_or_create_pod(pod_request_obj, context)
        if self._secret_name:  # Should this worker die, the Secret still goes when the pod does.
            uid = self.pod_manager.read_pod(pod).metadata.uid
            owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.metadata.name, "uid": uid}
            patch = {"metadata": {"ownerReferences": [owner]}}
            self.client.patch_namespaced_secret(self._secret_name, pod.metadata.namespace, patch)
        return pod

    def await_pod_start(self, pod: k8s.V1Pod) -> None:
        """Wait while the pod is pending, and log why.

        The provider's own wait gives no reason, and sits out its whole timeout for a Secret that does not exist.
        """
        is_scheduled = False
        waiting_since = time.monotonic()
        last_reason = None
        while True:
            current = self.pod_manager.read_pod(pod)
            if current.status.phase != "Pending":
                return
            if current.spec.node_name and not is_scheduled:
                is_scheduled = True
                waiting_since = time.monotonic()

            reason = why_pending(self.client.api_client.sanitize_for_serialization(current), self._warnings(current))
            pod_failures.check_pending(self.step, reason)
            argument = "startup_timeout_seconds" if is_scheduled else "schedule_timeout_seconds"
            timeout = getattr(self, argument)
            if time.monotonic() - waiting_since >= timeout:
                problem = f"the pod of {self.step} did not start within {timeout} s (`{argument}`)"
                raise AirflowException(f"{problem}: {reason}")
            if reason != last_reason:
                self.log.info("The pod is pending: %s", reason)
            last_reason = reason
            time.sleep(self.startup_check_interval_seconds)

    def cleanup(self, *args: Any, **kwargs: Any) -> None:
        """Clean up as the provider does, without its "Pod returned a failure", which would replace the real cause."""
        try:
            super().cleanup(*args, **kwargs)
        except AirflowSkipException:
            raise
        except AirflowException as error:
            self.log.debug("The provider says: %s", error)

    def _warnings(self, pod: k8s.V1Pod) -> list[str]:
        """The messages of the pod's Warning events, oldest first, or none if Airflow may not list them."""
        # What a `Failed` event says comes to the pod's status a moment later, and more fully.
        selector = f"involvedObject.uid={pod.metadata.uid},type=Warning,reason!=Failed"
        try:
            events = self.client.list_namespaced_event(pod.metadata.namespace, field_selector=selector).items
        except k8s.ApiException:
            return []
        events.sort(key=lambda event: event.last_timestamp or event.metadata.creation_timestamp)
        return [event.message or "" for event in events]

    def _run_pod(self, call: Call, context: Context) -> None:
        # The name is the same on every try, so that a pod which a retry reattaches to finds the Secret.
        secret = f"shardline-{digest([self.dag_id, self.task_id, context['run_id'], context['ti'].map_index])}"
        self.env_vars += [_from_secret(variable, secret) for variable in call.secrets]
        self.pod_request_obj = self.build_pod_request_obj(context)
        _suit_to_gpus(self.pod_request_obj.spec, STEPS[self.step], call.pipeline)
        namespace = self.pod_request_obj.metadata.namespace
        pod_failures.check_permissions(self.client, namespace, self._permissions(call))
        with self._temporary_secret(call.secrets, secret, namespace):
            super().execute(context)

    def _permissions(self, call: Call) -> list[str]:
        """The permissions that this task cannot do without."""
        needed = ["create pods", "get pods", "list pods"]
        if self.on_finish_action != "keep_pod":
            needed.append("delete pods")
        if self.get_logs:
            needed.append("get pods/log")
        if call.secrets:
            needed += ["create secrets", "patch secrets", "delete secrets"]
        return needed

    def _apply_resources(self, call: Call) -> None:
        """Add the step's command, and what the pipeline file asks for, to the operator's own arguments."""
        step = STEPS[self.step]
        with without_retry():
            self._require_shared_root(call.pipeline)
            manifest = specs.Pod.of_step(resources_of(step, call.pipeline)).manifest()
            pipeline = gpus.shared_among_workers(step, call.pipeline)
        for warning in warnings_of(step, call.pipeline):
            self.log.warning("%s", warning)
        pod = PodGenerator.deserialize_model_dict(manifest).spec
        [container] = pod.containers

        name = self.name or f"{pipeline.name[:_MOST_NAME_CHARACTERS]}-{self.node}"
        self.name = re.sub(r"[^a-z0-9-]+", "-", name.lower())
        self.image = self.image or container.image
        self.cmds = ["shardline"]
        arguments = [*call.arguments, f"--result={specs.TERMINATION_LOG}"]
        self.arguments = [specs.unexpanded(argument) for argument in arguments]
        packed = k8s.V1EnvVar(name=PIPELINE_VARIABLE, value=transport.packed(pipeline))
        self.env_vars = [*container.env, packed, *self.env_vars]
        self.container_resources = self.container_resources or container.resources
        self.service_account_name = self.service_account_name or pod.service_account_name
        self.node_selector = (pod.node_selector or {}) | self.node_selector
        self.image_pull_secrets = [*self.image_pull_secrets, *(pod.image_pull_secrets or ())]
        self.volumes = [*self.volumes, *(pod.volumes or ())]
        self.volume_mounts = [*self.volume_mounts, *container.volume_mounts]

    def _require_shared_root(self, pipeline: Pipeline) -> None:
        may_mount_it = self.volume_mounts or self.pod_template_file or self.pod_template_dict or self.full_pod_spec
        root = unshared_paths(pipeline).get("root")
        if root and not may_mount_it:
            raise InputError(f"pods cannot share the root {root}; give an s3:// or gs:// URI, or mount a volume")

    @contextmanager
    def _temporary_secret(self, secrets: dict[str, str], name: str, namespace: str) -> Iterator[None]:
        """Hand over the connections' values in a Secret that lasts as long as the task, and not in the pod's spec."""
        if not secrets:
            yield
            return
        self._remove_secret(name, namespace)
        body = k8s.V1Secret(metadata=k8s.V1ObjectMeta(name=name), string_data=secrets)
        self.client.create_namespaced_secret(namespace, body)
        self._secret_name = name
        try:
            yield
        finally:
            self._remove_secret(name, namespace)

    def _remove_secret(self, name: str, namespace: str) -> None:
        with suppress(k8s.ApiException):
            self.client.delete_namespaced_secret(name, namespace)

    def _termination(self) -> k8s.V1ContainerStateTerminated | None:
        """How the step's container ended, if it has."""
        if not self.remote_pod or not self.remote_pod.status:
            return None
        for status in self.remote_pod.status.container_statuses or ():
            if status.name == self.base_container_name:
                return status.state.terminated
        return None


def _suit_to_gpus(pod: k8s.V1PodSpec, step: Step, pipeline: Pipeline) -> None:
    """Let a pod with GPUs onto their nodes, and give several GPUs or workers the shared memory that joins them.

    This adds to the finished pod, since the operator's own `tolerations` would replace those of a pod template.
    """
    container = pod.containers[0]
    gpu_count = _gpu_limit(container)
    if gpu_count:
        toleration = k8s.V1Toleration(**specs.gpu_toleration())
        pod.tolerations = [*(pod.tolerations or ()), toleration]

    mounts = container.volume_mounts or []
    has_shared_memory = any(mount.mount_path == specs.SHARED_MEMORY_FOLDER for mount in mounts)
    needs_shared_memory = gpu_count > 1 or gpus.needs_shared_memory(step, pipeline)
    if needs_shared_memory and not has_shared_memory:
        memory = k8s.V1EmptyDirVolumeSource(medium="Memory", size_limit=pipeline.train.kubernetes.shared_memory)
        volume = k8s.V1Volume(name=specs.SHARED_MEMORY_VOLUME, empty_dir=memory)
        pod.volumes = [*(pod.volumes or ()), volume]
        container.volume_mounts = [*mounts, k8s.V1VolumeMount(name=volume.name, mount_path=specs.SHARED_MEMORY_FOLDER)]


def _gpu_limit(container: k8s.V1Container) -> int:
    if not container.resources or not container.resources.limits:
        return 0
    return int(container.resources.limits.get(specs.GPU, 0))


def _from_secret(variable: str, secret: str) -> k8s.V1EnvVar:
    """A variable whose value is the Secret's key of the same name."""
    source = k8s.V1EnvVarSource(secret_key_ref=k8s.V1SecretKeySelector(name=secret, key=variable))
    return k8s.V1EnvVar(name=variable, value_from=source)
