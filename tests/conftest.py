import os

from hypothesis import HealthCheck, settings

# Before any cloud client is imported: otherwise they look for a metadata address.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true", DO_NOT_TRACK="1", TF_CPP_MIN_LOG_LEVEL="2")
# MLflow would send telemetry, and its server would download a catalog of models.
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI="")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
