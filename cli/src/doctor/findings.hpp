#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "doctor/facts.hpp"

namespace pinfeed::cli {

/// The ring that one loader would reserve.
struct RingNeed {
  std::size_t batch_bytes = 0;
  std::size_t batches = 0;

  std::size_t bytes() const noexcept { return batch_bytes * batches; }
};

struct Finding {
  std::string topic;
  bool is_warning = false;
  /// Both are printable, and may have several lines. Neither is empty.
  std::string fact;
  std::string advice;
};

/// /dev/shm, cores, memory and descriptors.
std::vector<Finding> host_findings(const Facts& facts, const RingNeed& need);

/// CUDA, CUDA_VISIBLE_DEVICES, pinning, and each GPU with those who hold its memory.
std::vector<Finding> gpu_findings(const Facts& facts);

}  // namespace pinfeed::cli
