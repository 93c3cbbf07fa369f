#pragma once

#include <functional>
#include <memory>
#include <span>

#include <pinfeed/device_stage.hpp>

namespace pinfeed::detail {

/// A stage's run that other threads must do a part of, before its kernels can be queued. To destroy
/// it waits for those threads.
class BegunRun {
 public:
  virtual ~BegunRun() = default;
  /// Whether finish() would not wait.
  virtual bool is_ready() const = 0;
  /// Queues the rest.
  virtual void finish() = 0;
};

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
  /// If it is set, the loader calls it in place of `together` for a first stage, and goes on to
  /// other batches. Any thread calls `tell` once the result is ready.
  std::function<std::unique_ptr<BegunRun>(std::span<StageBatch* const>, std::function<void()> tell)>
      begin{};
};

inline bool can_share_a_launch(std::span<const DeviceStage> stages) {
  return !stages.empty() && stages.front().run.target<SharedRun>() != nullptr;
}

}  // namespace pinfeed::detail
