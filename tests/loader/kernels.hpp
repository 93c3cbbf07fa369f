#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>

#include <pinfeed/device.hpp>

namespace pinfeed::test {

/// The few kernels that the tests of stream ordering need, on a real or a simulated GPU.
class Kernels {
 public:
  virtual ~Kernels() = default;

  virtual void sleep(Stream stream, std::chrono::milliseconds time) = 0;
  /// Sets *total, which is pinned or device memory.
  virtual void sum(Stream stream, const std::int32_t* values, std::size_t count,
                   std::int64_t* total) = 0;
  virtual void add(Stream stream, const std::int32_t* from, std::int32_t amount, std::int32_t* to,
                   std::size_t count) = 0;
};

/// Null without a GPU.
std::unique_ptr<Kernels> real_kernels();

}  // namespace pinfeed::test
