#pragma once

#include <string>
#include <string_view>

struct CUstream_st;

namespace pinfeed {

/// A cudaStream_t. Null is the default stream.
using Stream = ::CUstream_st*;

/// Where memory lives: the host, or one GPU.
class Device {
 public:
  constexpr Device() = default;
  static constexpr Device cpu() noexcept { return {}; }
  static constexpr Device cuda(int index = 0) noexcept { return Device(index); }

  /// Reads "cpu", "cuda", "cuda:N" or "auto", and creates no CUDA context. "auto" logs its choice
  /// and the reason. Throws CudaError for a GPU that is not there, and Error for another name.
  static Device choose(std::string_view name);

  constexpr bool is_cuda() const noexcept { return index_ >= 0; }
  /// CUDA's number for the GPU, or -1.
  constexpr int index() const noexcept { return index_; }
  std::string name() const { return is_cuda() ? "cuda:" + std::to_string(index_) : "cpu"; }

  friend constexpr bool operator==(Device, Device) = default;

 private:
  constexpr explicit Device(int index) : index_(index) {}
  int index_ = -1;
};

/// The number of usable GPUs: 0 without a driver, or in a build without CUDA.
int cuda_device_count() noexcept;

}  // namespace pinfeed
