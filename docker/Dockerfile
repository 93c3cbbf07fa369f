# The pinfeed command. From the repository's root:
#
#   docker build -f docker/Dockerfile -t pinfeed:cuda .
#   docker build -f docker/Dockerfile -t pinfeed:cpu --build-arg BUILD_BASE=ubuntu:24.04 .

# With the CUDA Toolkit in this one, the command can use a GPU.
ARG BUILD_BASE=nvidia/cuda:12.8.1-devel-ubuntu24.04
# The same distribution. It needs nothing of CUDA, whose runtime is linked in.
ARG BASE=ubuntu:24.04

FROM ${BUILD_BASE} AS build
COPY . /pinfeed
RUN /pinfeed/dev deb && mv /pinfeed/build/deb/pinfeed_*.deb /pinfeed.deb

FROM ${BASE}
COPY --from=build /pinfeed.deb /tmp/
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      /tmp/pinfeed.deb ca-certificates \
 && rm -rf /tmp/pinfeed.deb /var/lib/apt/lists/* \
 && useradd --uid 10001 --create-home pinfeed
# "utility" has the container toolkit bring NVML, through which pinfeed doctor sees the GPUs.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001
WORKDIR /home/pinfeed
ENTRYPOINT ["pinfeed"]
CMD ["doctor"]
