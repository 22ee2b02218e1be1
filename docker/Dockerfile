# From the project's root:
#   docker build -f docker/Dockerfile --target cpu -t scenario-gen:cpu .
#   docker build -f docker/Dockerfile --target cuda -t scenario-gen:cuda .
# embreex publishes no wheel for Linux on arm64.
FROM --platform=linux/amd64 python:3.11-slim AS base
# KubeRay's probes need wget, and `ray stop` needs procps.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends procps wget && rm -rf /var/lib/apt/lists/*
# Without the file in HOME, a Ray head queries the cloud metadata address.
RUN useradd --create-home --uid 1000 generator \
    && echo '{}' > /home/generator/ray_bootstrap_config.yaml \
    && mkdir /data && chmod 1777 /home/generator /data
COPY pyproject.toml constraints.txt README.md LICENSE docker/install.sh /source/
COPY scenario_gen /source/scenario_gen
COPY scenarios /source/scenarios
COPY evaluation /source/evaluation
# These also work for a user id that has no account in the image.
ENV HOME=/home/generator USER=generator RAY_USAGE_STATS_ENABLED=0
# With gRPC's fork handlers on, the process that a head starts for a ray:// client can die at once.
ENV GRPC_ENABLE_FORK_SUPPORT=0
WORKDIR /data
CMD ["scenario-gen", "--help"]

# torch's CUDA build brings its own libraries, so only the driver comes from the host.
FROM base AS cuda
ARG EXTRAS=s3,cluster,review,full
# `compile: true` needs a C compiler.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*
RUN sh /source/install.sh "$EXTRAS"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000

FROM base AS cpu
ARG EXTRAS=s3,cluster,review
RUN sh /source/install.sh "$EXTRAS" --torch-backend=cpu
USER 1000
