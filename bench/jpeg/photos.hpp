#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace pinfeed::bench_jpeg {

/// The contents of the JPEG files below the folder on the command line, in the order of their
/// paths.
const std::vector<std::string>& photos();

/// The main function of a program that takes Google Benchmark's flags and a folder.
int run_benchmarks(int argc, char** argv);

void check(cudaError_t status);

std::shared_ptr<std::byte> device_memory(std::size_t bytes);
std::shared_ptr<std::byte> pinned_memory(std::size_t bytes);
std::shared_ptr<CUstream_st> make_stream();

}  // namespace pinfeed::bench_jpeg
