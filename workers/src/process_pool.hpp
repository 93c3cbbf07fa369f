#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include <pinfeed/detail/host_limits.hpp>
#include <pinfeed/detail/worker_pool.hpp>
#include <pinfeed/error.hpp>

#include "descriptor.hpp"
#include "worker_death.hpp"

namespace pinfeed::detail {

/// Deaths use up an allowance: a crash all of it the second time, a signal from outside slowly.
struct DeathTally {
  int crashes = 0;
  int kills = 0;

  void add(const WorkerDeath& death) { ++(death.is_crash() ? crashes : kills); }
  int total() const { return crashes + kills; }
};

/// Worker processes, however they are started. It decides what becomes of a dead one's work.
class ProcessPool : public WorkerPool {
 public:
  std::size_t restarts() const noexcept override { return restarts_; }

 protected:
  /// In place of a worker's pid.
  static constexpr int kStarting = 0;
  static constexpr int kGone = -1;

  ProcessPool(std::shared_ptr<Ring> ring, PoolOptions options);

  int pid_of(int worker) const noexcept override { return pids_[static_cast<std::size_t>(worker)]; }
  /// Offers a dead worker's run again, and returns whether to start another in its place. Throws
  /// WorkerError if that would be in vain.
  bool note_death(int worker, const WorkerDeath& death);

  std::vector<std::atomic<int>> pids_;
  /// An eventfd, with which workers call for a larger arena.
  Descriptor doorbell_;

 private:
  struct Claim {
    std::size_t slot;
    std::size_t run;
  };
  struct TaskDeaths {
    std::uint64_t request_number = 0;
    std::map<std::int64_t, DeathTally> by_item;
  };

  WorkerError verdict(const std::string& event, const WorkerDeath& death, const DeathTally& tally,
                      const char* circumstance) const;
  std::optional<Claim> find_claim(int worker) const;
  DeathTally& tally_of(std::size_t slot, std::int64_t item);
  /// Deaths that no item is to blame for, since this worker last finished a run.
  DeathTally& idle_tally(int worker);

  std::vector<std::pair<std::uint64_t, DeathTally>> idle_deaths_;
  std::vector<TaskDeaths> item_deaths_;
  std::atomic<std::size_t> restarts_{0};
  std::optional<std::size_t> oom_kills_at_start_ = oom_kill_count();
};

}  // namespace pinfeed::detail
