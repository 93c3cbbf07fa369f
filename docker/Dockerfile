# The pinfeed command and Python package, for a GPU or the CPU. From the repository's root:
#
#   docker build -f docker/Dockerfile -t pinfeed .
#
# After ./dev wheel, add --build-context wheel=dist to use that wheel and compile nothing.

# Any image with micromamba, mamba or conda.
ARG BUILD_BASE=condaforge/miniforge3
# Any image with pip, Python 3.10 and glibc 2.28 or later, such as your own with PyTorch. It needs
# nothing of CUDA, whose runtime is linked in.
ARG BASE=python:3.12-slim

FROM ${BUILD_BASE} AS build
COPY . /pinfeed
RUN --mount=type=cache,target=/ccache CCACHE_DIR=/ccache /pinfeed/dev wheel

FROM scratch AS wheel
COPY --from=build /pinfeed/dist/ /

FROM ${BASE}
# PyAV brings FFmpeg, for video. --build-arg VIDEO= leaves it out.
ARG VIDEO=av
RUN --mount=type=bind,from=wheel,target=/wheel \
    python3 -m pip install --no-cache-dir /wheel/pinfeed-*.whl $VIDEO \
 && useradd --uid 10001 --create-home pinfeed \
 && install -d -o 10001 /cache
# Downloads and the indexes of shards. Mount a volume here to keep them between containers.
ENV PINFEED_CACHE=/cache
# "utility" has the container toolkit bring NVML, through which pinfeed doctor sees the GPUs,
# and "video" has it bring NVDEC.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,video
USER 10001
WORKDIR /home/pinfeed
ENTRYPOINT ["pinfeed"]
CMD ["doctor"]
