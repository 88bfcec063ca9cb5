# `shardline serve` for an ONNX model, and nothing that only a pipeline needs.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS base
ENV PATH=/opt/shardline/bin:$PATH PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1 DO_NOT_TRACK=1
# Group 0 may write to the home folder, for clusters that choose the user id themselves.
RUN python -m venv /opt/shardline \
    && useradd --uid 10001 --gid 0 --no-log-init --create-home shardline \
    && chmod g=u /home/shardline

FROM base AS package
COPY requirements/image-build.txt /requirements/
RUN pip install --no-cache-dir --no-deps --requirement /requirements/image-build.txt
COPY LICENSE README.md pyproject.toml /source/
COPY src /source/src
RUN pip install --no-cache-dir --no-deps --no-build-isolation --prefix /package /source

FROM base
COPY requirements/image-serve.txt /requirements/
RUN pip install --no-cache-dir --no-deps --requirement /requirements/image-serve.txt
ENV HOME=/home/shardline USER=shardline
WORKDIR /home/shardline
USER 10001
EXPOSE 8080
CMD ["shardline", "serve", "/mnt/models", "--host", "0.0.0.0"]
# Last, so that a change of the source makes one small layer.
COPY --from=package /package /opt/shardline
