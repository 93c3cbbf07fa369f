#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <pinfeed/detail/job.hpp>
#include <pinfeed/detail/ring.hpp>

namespace pinfeed::detail {

inline constexpr std::chrono::milliseconds kShortStopGrace{200};

enum class PoolKind { calling_thread, threads, processes };

struct PoolOptions {
  PoolKind kind = PoolKind::processes;
  /// The CPUs that workers keep to. Empty leaves their affinity alone.
  std::vector<int> cpus{};
  /// Names an item of a slot's request in a report, as "sample 7 (a/b.jpg)".
  std::function<std::string(std::size_t slot, std::int64_t item)> describe = nullptr;
};

/// Runs a Job on the requests of a Ring, with as many workers as the ring was made for.
class WorkerPool {
 public:
  static std::unique_ptr<WorkerPool> start(std::shared_ptr<Ring> ring, std::shared_ptr<Job> job,
                                           PoolOptions options);
  virtual ~WorkerPool() = default;

  /// For a thread that waits: does what this pool has no thread for. True if it did a run.
  virtual bool help() { return false; }
  /// Waits for worker processes that are about to start, and leaves out those that will not.
  virtual std::vector<int> pids() { return {}; }
  virtual std::size_t restarts() const noexcept { return 0; }

  /// How long worker processes get for the item in hand when the pool ends, before they are killed.
  virtual void set_stop_grace(std::chrono::milliseconds /*grace*/) noexcept {}

  /// Throws the error that has ended the pool, if there is one.
  void check() const;
  /// What the workers are doing instead of finishing the request in `slot`, or any if that is
  /// empty.
  std::string describe_stall(std::optional<std::size_t> slot) const;

 protected:
  WorkerPool(std::shared_ptr<Ring> ring, PoolOptions options);

  /// Ends the pool. The first error stands.
  void fail(std::exception_ptr error);
  /// Not above 0 for a worker that is no running process.
  virtual int pid_of(int /*worker*/) const noexcept { return 0; }
  std::string name_worker(int worker) const;
  /// "while loading ...", from what the worker last said of its run in `slot`.
  std::string describe_work(int worker, std::size_t slot) const;

  std::shared_ptr<Ring> ring_;
  PoolOptions options_;

 private:
  mutable std::mutex error_mutex_;
  std::exception_ptr error_;
};

}  // namespace pinfeed::detail
