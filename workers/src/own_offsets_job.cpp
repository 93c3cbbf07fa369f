#include "own_offsets_job.hpp"

#include <fmt/format.h>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>

namespace pinfeed::detail {
namespace {

/// Watching takes two system calls a shared file, so after this many runs it is one in this many.
constexpr std::uint64_t kWatchedRuns = 32;

/// Set in a forked worker.
const InheritedFiles* files_of_this_worker = nullptr;

}  // namespace

std::optional<std::string> inherited_file_in_use() {
  return files_of_this_worker != nullptr ? files_of_this_worker->find_read_file() : std::nullopt;
}

template <class Work>
void OwnOffsetsJob::watch_offsets_during(const Work& work) {
  if (!files_ || workers_ < 2) return work();
  files_->find_moved_offset();
  work();
  const auto path = files_->find_moved_offset();
  if (!path) return;
  throw WorkerError(fmt::format(
      "the offset in {} moved while a worker was loading. All workers share that offset, since the "
      "file is open for writing or cannot be opened again, so they would get each other's bytes.\n"
      "  Open it read-only, or in each worker, or after the workers have started, or use pread and "
      "pwrite.",
      printable(*path)));
}

void OwnOffsetsJob::start(int worker) {
  watch_offsets_during([&] { job_.start(worker); });
}

void OwnOffsetsJob::run(Run& run) {
  ++runs_;
  if (runs_ > kWatchedRuns && runs_ % kWatchedRuns != 0) return job_.run(run);
  watch_offsets_during([&] { job_.run(run); });
}

void OwnOffsetsJob::after_fork(bool in_child) noexcept {
  // The job's own hook may use, open or close files.
  const bool in_worker = in_child && files_;
  if (in_worker) {
    files_->separate_offsets();
    files_of_this_worker = &*files_;
  }
  job_.after_fork(in_child);
  if (in_child && !in_worker) files_.emplace();
}

}  // namespace pinfeed::detail
