# DATA=/path/to/photos docker compose -f docker/compose.yaml run --rm cuda (or cpu)

x-common: &common
  image: pinfeed
  build:
    context: ..
    dockerfile: docker/Dockerfile
  # The memory cache counts against a memory limit, but not against shm_size.
  command: [bench, /data, --cache-bytes, 2GiB]
  # Three batches of 256 x 3 x 224 x 224 floats take 441 MiB. pinfeed doctor tells yours.
  shm_size: 1g
  # A program that is process 1 would ignore Ctrl-C.
  init: true
  volumes:
    - ${DATA:?set DATA to the absolute path of a folder of images}:/data:ro
    - cache:/cache

services:
  cuda:
    <<: *common
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu, compute, utility, video]

  cpu: *common

volumes:
  cache:
