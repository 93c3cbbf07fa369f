# Everything that builds and tests the C++ library, from conda-forge and without root:
#
#   micromamba create -f environment.yml && micromamba activate pinfeed && ./dev test
#
# ./dev wheel builds in this environment too. conda-forge has no stb_image, so a build here refuses
# TGA and PSD files. For video, add ffmpeg.
name: pinfeed
channels: [conda-forge]
dependencies:
  - gcc_linux-64=13
  - gxx_linux-64=13
  - sysroot_linux-64=2.28
  - cmake>=3.25
  - ninja
  - ccache
  - patchelf>=0.18

  # CUDA 12 runs on drivers from 525 on, and compiles for Blackwell from 12.8 on.
  - cuda-version=12.9
  - cuda-cuobjdump
  - cuda-nvcc
  - cuda-nvtx-dev

  - cli11=2.4  # Later ones lay out --help differently.
  - dlpack
  - ffnvcodec-headers
  - fmt
  - giflib
  - libboost-devel
  - libdeflate
  - libjpeg-turbo
  - libpng
  - libtiff
  - libutf8proc
  - libwebp-base
  - nlohmann_json
  - pugixml
  - zlib
  # Later builds of these two need a newer libstdc++ than manylinux_2_28 allows.
  - lerc=4.0.0=h27087fc_0
  - tbb-devel=2021.7
  # packaging/highway.cpp stands in for this version's shared library.
  - libhwy=1.4
  # Later builds link ICU, which would double the wheel's size.
  - libcurl=8.21.0=hcf29cc6_1

  - benchmark
  - doxygen
  - git
  - gmock
  - gtest
  - numpy
  - pillow
  - pytest
  - python=3.12
  - universal-ctags
