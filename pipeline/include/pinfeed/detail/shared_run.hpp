#pragma once

#include <functional>
#include <span>

#include <pinfeed/device_stage.hpp>

namespace pinfeed::detail {

/// A DeviceStage::run that can also take several batches at once, for kernels that cost as much to
/// launch for a few rows as for many. Those batches have one stream, and the scratch memory and
/// uploads of any serve all. If it throws, it is called again for each alone.
///
/// The loader knows it by its type, so a wrapper that replaces `run` is never bypassed.
struct SharedRun {
  void operator()(StageBatch& batch) const {
    StageBatch* const only = &batch;
    together({&only, 1});
  }

  std::function<void(std::span<StageBatch* const>)> together;
};

inline bool can_share_a_launch(std::span<const DeviceStage> stages) {
  return !stages.empty() && stages.front().run.target<SharedRun>() != nullptr;
}

}  // namespace pinfeed::detail
