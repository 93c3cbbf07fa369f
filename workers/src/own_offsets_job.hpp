#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include <pinfeed/detail/job.hpp>

#include "inherited_files.hpp"

namespace pinfeed::detail {

/// Wraps the job of worker processes, so that each has its own offsets in the files that it
/// inherits. Where that is not possible, a seek ends the pool with an error.
class OwnOffsetsJob final : public Job {
 public:
  OwnOffsetsJob(Job& job, std::size_t workers) : job_(job), workers_(workers) {}

  void start(int worker) override;
  void run(Run& run) override;
  void stop(int worker) noexcept override { job_.stop(worker); }
  void before_fork() noexcept override { job_.before_fork(); }
  void after_fork(bool in_child) noexcept override;

 private:
  template <class Work>
  void watch_offsets_during(const Work& work);

  Job& job_;
  std::size_t workers_;
  /// Made in the fork server, so that replacements start where the first workers did.
  std::optional<InheritedFiles> files_;
  std::uint64_t runs_ = 0;
};

}  // namespace pinfeed::detail
