"""The modules under infra/terraform, planned by OpenTofu with the real providers' schemas and no cloud."""

import json
import os
import shutil
import subprocess

import pytest
from support.orchestrators import REPOSITORY
from support.programs import conda

from shardline.steps.table import STEPS

pytestmark = pytest.mark.slow

PROVIDERS = {"aws": "aws", "gcp": "google"}
REQUIRED = {
    "aws": {"cluster": "ml", "subnet_ids": ["subnet-1"], "bucket": "artifacts"},
    "gcp": {
        "project": "acme",
        "region": "europe-west4",
        "cluster": "ml",
        "cluster_location": "europe-west4",
        "gpu_zone": "europe-west4-a",
        "bucket": "artifacts",
    },
}
# What the cloud would answer, where the provider checks its form.
CLOUDS = {
    "aws": """
        mock_provider "aws" {
          mock_data "aws_partition" { defaults = { partition = "aws" } }
          mock_data "aws_iam_policy_document" { defaults = { json = "{}" } }
          mock_resource "aws_iam_role" { defaults = { arn = "arn:aws:iam::123456789012:role/role" } }
        }
    """,
    "gcp": """
        mock_provider "google" {
          mock_data "google_project" { defaults = { number = "123" } }
          mock_resource "google_service_account" { defaults = { member = "serviceAccount:nodes@example.com" } }
        }
    """,
}


class Module:
    """A copy of one cloud's module."""

    def __init__(self, cloud, folder):
        self.cloud = cloud
        self.folder = shutil.copytree(REPOSITORY / "infra/terraform" / cloud, folder / cloud)
        self.prefix = conda("opentofu", "terraform-provider-aws=6", "terraform-provider-google=7")
        # With the provider named by its folder, there is nothing for `tofu init` to download.
        (program,) = self.prefix.glob(f"plugins/**/terraform-provider-{PROVIDERS[cloud]}_*")
        override = f'"hashicorp/{PROVIDERS[cloud]}" = "{program.parent}"'
        self.settings = folder / "tofurc"
        self.settings.write_text(f"provider_installation {{ dev_overrides {{ {override} }} }}")

    def tofu(self, *arguments):
        environment = os.environ | {"CHECKPOINT_DISABLE": "1", "TF_CLI_CONFIG_FILE": str(self.settings)}
        command = [self.prefix / "bin/tofu", *arguments]
        return subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)

    def test(self, **variables):
        (self.folder / "plan.tftest.hcl").write_text(CLOUDS[self.cloud] + 'run "plan" { command = plan }\n')
        (self.folder / "values.tfvars.json").write_text(json.dumps(REQUIRED[self.cloud] | variables))
        return self.tofu("test", "-json", "-verbose", "-var-file=values.tfvars.json")

    def plan(self, **variables):
        """The planned resources' values, by their type."""
        done = self.test(**variables)
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr
        [plan] = [line["test_plan"] for line in map(json.loads, done.stdout.splitlines()) if "test_plan" in line]
        resources = {}
        for change in plan["resource_changes"]:
            resources.setdefault(change["type"], []).append(change["change"]["after"])
        return resources


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    return {cloud: Module(cloud, tmp_path_factory.mktemp(cloud)) for cloud in PROVIDERS}


@pytest.fixture(scope="module")
def defaults(modules):
    return {cloud: module.plan() for cloud, module in modules.items()}


def expiring_prefixes(cloud, plan):
    if cloud == "aws":
        rules = plan["aws_s3_bucket_lifecycle_configuration"][0]["rule"]
        return {rule["filter"][0]["prefix"] for rule in rules if rule["expiration"]}
    rules = plan["google_storage_bucket"][0]["lifecycle_rule"]
    return {rule["condition"][0]["matches_prefix"][0] for rule in rules if rule["action"][0]["type"] == "Delete"}


@pytest.mark.parametrize("cloud", PROVIDERS)
def test_the_module_is_formatted_and_valid(modules, cloud):
    for command in (["fmt", "-check", REPOSITORY / "infra/terraform" / cloud], ["validate", "-no-tests"]):
        done = modules[cloud].tofu(*command)
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("cloud", PROVIDERS)
def test_no_steps_artifacts_expire(defaults, cloud):
    prefixes = expiring_prefixes(cloud, defaults[cloud])
    assert prefixes == {"_scratch/", "_checkpoints/", "_partitions/"}
    assert not [step for step in STEPS if f"{step}/".startswith(tuple(prefixes))]


@pytest.mark.parametrize("cloud", PROVIDERS)
def test_a_rule_that_expires_artifacts_is_warned_of(modules, cloud):
    assert "those that a published model still needs" in modules[cloud].test(expiry_days={"transform/": 60}).stdout


def test_every_image_has_a_repository(defaults):
    images = {path.name.removesuffix(".Dockerfile") for path in (REPOSITORY / "images").glob("*.Dockerfile")}
    images |= {path.parent.name for path in (REPOSITORY / "images").glob("*/Dockerfile")}
    repositories = {repository["name"] for repository in defaults["aws"]["aws_ecr_repository"]}
    assert repositories >= {f"shardline/shardline-{image}" for image in images}


def query_grants(plan):
    grants = plan["google_project_iam_member"]
    return {(grant["project"], grant["role"]) for grant in grants if grant["member"].endswith("/sa/shardline")}


def test_bigquery_is_closed_until_a_dataset_is_named(defaults):
    assert query_grants(defaults["gcp"]) == set()
    assert "google_bigquery_dataset_access" not in defaults["gcp"]


def test_the_steps_may_query_and_stream_the_named_datasets(modules):
    plan = modules["gcp"].plan(bigquery_datasets=["shop", "example.com:lake.events"])
    roles = ("roles/bigquery.jobUser", "roles/bigquery.readSessionUser")
    assert query_grants(plan) == {(project, role) for project in ("acme", "example.com:lake") for role in roles}
    readable = {(each["project"], each["dataset_id"], each["role"]) for each in plan["google_bigquery_dataset_access"]}
    assert readable == {("acme", "shop", "READER"), ("example.com:lake", "events", "READER")}


def test_queries_can_run_in_another_project_than_the_data(modules):
    plan = modules["gcp"].plan(bigquery_datasets=["lake.events"], bigquery_projects=["billed"])
    assert {project for project, _ in query_grants(plan)} == {"billed"}
