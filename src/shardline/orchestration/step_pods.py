"""What a step's pod gets under Kubeflow or Airflow, and what is amiss with it."""

from pathlib import PurePosixPath

from shardline.errors import SettingError, dotted, unknown
from shardline.orchestration import gpus, images, step_sources
from shardline.spec.database import embedded_schemes
from shardline.spec.pipeline import Pipeline
from shardline.spec.resources import SERVER, StepResources
from shardline.spec.secrets import looks_secret
from shardline.steps.graph import Graph, graph_of
from shardline.steps.table import STEPS, Step

_TRACKER = "tracking.mlflow"


def resources_of(step: Step, pipeline: Pipeline) -> StepResources:
    """The step's resources, with its image and GPUs chosen, and its sources' Kubernetes secrets among its own."""
    known = [*STEPS, SERVER]
    with pipeline.placing_errors():
        for name in pipeline.resources.steps:
            if name not in known:
                raise SettingError(("resources", "steps", name), unknown("step", name, known))

    resources = pipeline.resources.of(step.name)
    secrets = dict(resources.secrets)
    for password in step_sources.passwords_of(step, pipeline):
        secret = password.reference.kubernetes_secret
        if secret:
            secrets[secret] = {**secrets.get(secret, {}), password.variable: password.reference.key}
    chosen = {
        "image": resources.image or images.default_image(step, pipeline),
        "secrets": secrets,
        "gpus": gpus.held(step, pipeline),
    }
    return resources.model_copy(update=chosen)


def service_account(graph: Graph, pipeline: Pipeline) -> str | None:
    """The account for a whole run under Kubeflow, which cannot give a task its own."""
    named = [pipeline.resources.of(step.name).service_account for step in graph.steps]
    accounts = sorted({account for account in named if account})
    if len(accounts) > 1:
        problem = f"Kubeflow runs all steps under one service account, and these name {', '.join(accounts)}"
        with pipeline.placing_errors():
            raise SettingError(("resources", "steps"), f"{problem}; set one, as `resources.service_account`")
    return accounts[0] if accounts else None


def warnings_of(step: Step, pipeline: Pipeline) -> list[str]:
    """What is amiss with the pod that the step would get."""
    warnings = [images.unmet_needs(step, pipeline), gpus.idle(step, pipeline)]
    return [warning for warning in warnings if warning]


def exposed_variables(pipeline: Pipeline) -> list[str]:
    """A warning for each variable under `resources` that seems to hold a secret."""
    names: set[str] = set()
    for section in [pipeline.resources, *pipeline.resources.steps.values()]:
        names.update(name for name, value in section.env.items() if looks_secret(name, value))
    remedy = "if it is a secret, move it to `resources.secrets`"
    return [f"whoever can see the run can read {name} in `resources.env`; {remedy}" for name in sorted(names)]


def unshared_paths(pipeline: Pipeline) -> dict[str, str]:
    """The settings that name a path on this machine which no volume gives to a pod, with their values."""
    unshared = {}
    for step in STEPS.values():
        # All steps use the root. This one is asked because it is the one that most often runs by itself.
        if step.fits_features and _is_unshared(pipeline.root, step, pipeline):
            unshared["root"] = pipeline.root

    for step in graph_of(pipeline).steps:
        uris = {dotted(source.uri_key): source.settings.uri for source in step_sources.read_by(step, pipeline)}
        if step.publishes and pipeline.publish:
            uris["publish.uri"] = pipeline.publish.uri
        if pipeline.tracking.mlflow:
            uris[_TRACKER] = pipeline.tracking.mlflow.uri
        unshared |= {key: uri for key, uri in uris.items() if _is_unshared(uri, step, pipeline)}
    return unshared


def describe_unshared(key: str, path: str) -> str:
    remedy = "give an s3:// or gs:// URI, or mount it with `resources.volumes`"
    if key == _TRACKER:
        remedy = "give the address of an MLflow server"
    return f"{key} is {path} on this machine, which a pod cannot see; {remedy}"


def _is_unshared(uri: str, step: Step, pipeline: Pipeline) -> bool:
    for prefix in ["file://", *(f"{scheme}:///" for scheme in embedded_schemes())]:
        uri = uri.removeprefix(prefix)
    path = PurePosixPath(uri)
    mounted = pipeline.resources.of(step.name).volumes
    return path.is_absolute() and not any(path.is_relative_to(folder) for folder in mounted)
