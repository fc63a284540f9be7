# From the project's root: docker build --file deploy/docker/Dockerfile --tag gpuqueue .
FROM python:3.12-slim-bookworm

# The CPU device compiles units with g++. NVRTC comes from pip, and the driver from the host.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --home-dir /tmp --no-create-home gpuqueue \
    && install --directory --owner gpuqueue /data

# 12 or 13, to suit the host's driver. A V100 needs 12 whatever its driver.
ARG CUDA=13
WORKDIR /src
COPY pyproject.toml README.md ./
COPY gpuqueue gpuqueue
COPY kernels kernels
RUN pip install --no-cache-dir ".[cuda${CUDA}]"

# Caches go under HOME, which any user id can then write.
ENV HOME=/tmp NVIDIA_DRIVER_CAPABILITIES=compute,utility
# GKE mounts the driver here, and tells the loader nothing.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 1000:1000
WORKDIR /data
CMD ["gpuqueue", "doctor"]
