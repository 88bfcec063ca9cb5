# The TensorFlow image, with NVIDIA's libraries as wheels. The driver comes from the node.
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
COPY requirements/image-data.txt /requirements/
RUN pip install --no-cache-dir --no-deps --requirement /requirements/image-data.txt
# LightGBM needs OpenMP. Debian keeps one version of a package, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
COPY requirements/image-onnx.txt /requirements/
RUN pip install --no-cache-dir --no-deps --requirement /requirements/image-onnx.txt
COPY requirements/image-tensorflow.txt /requirements/
RUN pip install --no-cache-dir --no-deps --requirement /requirements/image-tensorflow.txt
COPY requirements/image-tensorflow-cuda.txt /requirements/
RUN pip install --no-cache-dir --no-deps --requirement /requirements/image-tensorflow-cuda.txt
# TensorFlow loads these libraries by name, and its own search path leaves out some of their folders.
RUN printf '%s\n' /opt/shardline/lib/python3*/site-packages/nvidia/*/lib > /etc/ld.so.conf.d/nvidia-wheels.conf \
    && ldconfig
# GKE mounts the node's driver under /usr/local/nvidia, and leaves it to the image to look there.
ENV PATH=$PATH:/usr/local/nvidia/bin LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/nvidia/lib
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENV HOME=/home/shardline USER=shardline
WORKDIR /home/shardline
USER 10001
# No ENTRYPOINT: KFP's DockerRunner would put it in front of a component's command.
CMD ["shardline", "--help"]
# Last, so that a change of the source makes one small layer.
COPY --from=package /package /opt/shardline
