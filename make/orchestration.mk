# Each images/NAME.Dockerfile becomes $(REGISTRY)/shardline-NAME:$(TAG).
REGISTRY ?= localhost
TAG ?= $(shell sed -n 's/^__version__ = "\(.*\)"/\1/p' src/shardline/version.py)
IMAGES ?= $(patsubst images/%.Dockerfile,%,$(wildcard images/*.Dockerfile))
# Called with the tag and the Dockerfile.
BUILD ?= docker build $(if $(BASE_IMAGE),--build-arg BASE_IMAGE=$(BASE_IMAGE)) --tag $(1) --file $(2) .

# The lists agree with dev.txt, so the images run the versions that the tests ran, and share their layers.
LOCK_LIKE_DEV = $(LOCK) --python-platform x86_64-manylinux_2_36 --constraint requirements/dev.txt
SERVE_EXTRAS := $(addprefix --extra ,azure gcs hdfs postgresql s3)
DATA_EXTRAS := $(SERVE_EXTRAS) --extra dask requirements/image-tracking.in
ONNX_EXTRAS := $(DATA_EXTRAS) --extra sklearn
TENSORFLOW_EXTRAS := $(ONNX_EXTRAS) $(addprefix --extra ,coreml gguf kubernetes litert tft)

.PHONY: images components test-cluster test-operators test-kubeflow test-scheduler lock-orchestration

images:: $(addprefix image-,$(IMAGES)) ## Build the container images; IMAGES="data tensorflow" picks some

image-%: images/%.Dockerfile
	$(call BUILD,$(REGISTRY)/shardline-$*:$(TAG),$<)

lock:: lock-orchestration

lock-orchestration:
	$(LOCK_LIKE_DEV) requirements/image-build.in -o requirements/image-build.txt
	$(LOCK_LIKE_DEV) pyproject.toml $(SERVE_EXTRAS) --excludes requirements/without-steps.in -o requirements/image-serve.txt
	$(LOCK_LIKE_DEV) pyproject.toml $(DATA_EXTRAS) --excludes requirements/without-models.in -o requirements/image-data.txt
	$(LOCK_LIKE_DEV) pyproject.toml $(ONNX_EXTRAS) --excludes requirements/without-tensorflow.in -o requirements/image-onnx.txt
	$(LOCK_LIKE_DEV) pyproject.toml $(TENSORFLOW_EXTRAS) -o requirements/image-tensorflow.txt
	$(LOCK_LIKE_DEV) pyproject.toml $(TENSORFLOW_EXTRAS) requirements/image-tensorflow-cuda.in -o requirements/image-tensorflow-cuda.txt

components: $(INSTALLED) ## Write components/ from the table of steps
	rm -rf components
	$(BIN)/python -m shardline.orchestration.kubeflow.catalog components

test-scheduler: $(INSTALLED) ## Run a nightly job from PostgreSQL under Airflow's own scheduler
	$(BIN)/pytest tests/long/test_airflow_scheduler.py

CLUSTER_TESTS = SHARDLINE_TEST_REGISTRY=$(REGISTRY) SHARDLINE_TEST_TAG=$(TAG) $(BIN)/pytest tests/cluster
KFP_NAMESPACE ?= kubeflow

test-cluster:: $(INSTALLED) ## Test the built images on what KUBECONFIG and DOCKER_HOST name
	$(CLUSTER_TESTS) -m "not kubeflow and not operators"

test-operators: $(INSTALLED) ## Train under that cluster's Kubeflow Trainer and Training Operator
	$(CLUSTER_TESTS) -m operators

test-kubeflow: $(INSTALLED) ## Run pipelines on that cluster's Kubeflow Pipelines, at KFP_HOST=URL
	SHARDLINE_TEST_KFP_HOST=$(KFP_HOST) SHARDLINE_TEST_KFP_NAMESPACE=$(KFP_NAMESPACE) $(CLUSTER_TESTS) -m kubeflow
