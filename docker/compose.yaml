# DATA=/path/to/photos docker compose -f docker/compose.yaml run --rm cuda (or cpu)

x-common: &common
  command: [bench, /data]
  # Three batches of 256 x 3 x 224 x 224 floats take 441 MiB. pinfeed doctor tells yours.
  shm_size: 1g
  # A program that is process 1 would ignore Ctrl-C.
  init: true
  volumes:
    - ${DATA:?set DATA to the absolute path of a folder of images}:/data:ro

services:
  cuda:
    <<: *common
    image: pinfeed:cuda
    build:
      context: ..
      dockerfile: docker/Dockerfile
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu, compute, utility]

  cpu:
    <<: *common
    image: pinfeed:cpu
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        BUILD_BASE: ubuntu:24.04
