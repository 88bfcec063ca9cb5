# A worker for Dataflow, Flink and Spark: one of our images, started by Beam's own boot program.
# The SDK's version must be that of apache-beam in requirements/image-data.txt.
ARG BASE_IMAGE=localhost/shardline-onnx:0.2.0
ARG SDK_IMAGE=apache/beam_python3.11_sdk:2.78.0

FROM ${SDK_IMAGE} AS sdk

FROM ${BASE_IMAGE}
COPY --from=sdk /opt/apache/beam /opt/apache/beam
# Otherwise boot makes an environment of its own, which would not see the packages in ours.
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
# As in Beam's own image: boot writes to a folder that the runner mounts.
# hadolint ignore=DL3002
USER 0
ENTRYPOINT ["/opt/apache/beam/boot"]
CMD []
