# The image that the Beam worker image is built on. It must be able to run every data step of the pipeline.
WORKER_BASE ?= onnx

.PHONY: image-beam-worker test-runners benchmark-scaling

images:: $(if $(filter $(WORKER_BASE),$(IMAGES)),image-beam-worker)

image-beam-worker: image-$(WORKER_BASE) ## Build the image for Beam's workers; WORKER_BASE=tensorflow picks its base
	$(call BUILD,$(REGISTRY)/shardline-beam-worker:$(TAG),images/beam-worker/Dockerfile) \
		--build-arg BASE_IMAGE=$(REGISTRY)/shardline-$(WORKER_BASE):$(TAG) \
		$(if $(SDK_IMAGE),--build-arg SDK_IMAGE=$(SDK_IMAGE))

test-runners: $(INSTALLED) ## Run the data steps on Prism, Flink and Spark (needs Go, Java 17 and Maven)
	$(BIN)/pytest tests/long/test_runners.py

benchmark-scaling: $(INSTALLED) ## Run the click-log job on one Dask worker and on two, each with a core of its own
	$(BIN)/python benchmarks/scaling.py $(OPTIONS)
