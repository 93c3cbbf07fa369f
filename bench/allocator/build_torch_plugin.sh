#!/bin/sh
# Builds the plugin for `allocator_bench --torch=FILE` against python3's CUDA build of PyTorch.
set -eu
output=${1:?usage: build_torch_plugin.sh FILE}
torch=$(python3 -c 'import importlib.util as u; print(u.find_spec("torch").submodule_search_locations[0])')
"${CXX:-c++}" -std=c++20 -O2 -shared -fPIC "$(dirname "$0")/torch_plugin.cpp" -o "$output" \
  -I"$torch/include" -I"${CUDA_HOME:-/usr/local/cuda}/include" \
  -L"$torch/lib" -Wl,-rpath,"$torch/lib" -lc10_cuda -lc10
