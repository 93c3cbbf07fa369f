#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <thread>
#include <utility>

#include <pinfeed/detail/spawner.hpp>
#include <pinfeed/detail/thread.hpp>

#include "child_setup.hpp"
#include "pools.hpp"
#include "process_pool.hpp"
#include "worker.hpp"

namespace pinfeed::detail {
namespace {

/// A waiting thread wakes for each batch, which can be far more often.
constexpr std::chrono::milliseconds kBetweenChecks{40};
constexpr int kHostCheckMs = 200;

class SpawnedPool final : public ProcessPool {
 public:
  SpawnedPool(std::shared_ptr<Ring> ring, std::shared_ptr<Spawner> spawner, PoolOptions options)
      : ProcessPool(std::move(ring), std::move(options)),
        spawner_(std::move(spawner)),
        grower_(start_thread("grow the ring", [this] { grow_arenas(); })) {}

  ~SpawnedPool() override {
    ring_->stop_workers();
    eventfd_write(doorbell_.get(), 1);
    grower_.join();
    spawner_->reap(stop_grace_);
  }

  bool help() override {
    if (std::chrono::steady_clock::now() >= next_check_) tend();
    return false;
  }

  std::vector<int> pids() override {
    tend();
    std::vector<int> running;
    for (const int pid : pids_) {
      if (pid > 0) running.push_back(pid);
    }
    return running;
  }

  void set_stop_grace(std::chrono::milliseconds grace) noexcept override { stop_grace_ = grace; }

  /// Starts the workers that are missing. What the spawner throws leaves that for the next call.
  void tend() {
    // The spawner may run a signal handler, which may ask for the pids.
    if (std::exchange(is_tending_, true)) return;
    const std::unique_ptr<bool, void (*)(bool*)> reset(&is_tending_,
                                                       [](bool* flag) { *flag = false; });
    const auto [shm, memfd] = ring_->space().descriptors();
    for (int worker = 0; worker < static_cast<int>(pids_.size()); ++worker) {
      if (pid_of(worker) > 0) {
        if (const auto code = spawner_->exit_code(worker)) note_exit(worker, *code);
      }
      if (pid_of(worker) != kStarting) continue;
      const int pid =
          spawner_->spawn(worker, {doorbell_.get(), ring_->control().descriptor, shm, memfd});
      pids_[static_cast<std::size_t>(worker)] = pid;
      keep_to(options_.cpus, pid);
    }
    next_check_ = std::chrono::steady_clock::now() + kBetweenChecks;
  }

 private:
  void note_exit(int worker, int code) {
    const auto id = static_cast<std::size_t>(worker);
    const WorkerDeath death(code < 0 ? W_EXITCODE(0, -code) : W_EXITCODE(code, 0));
    try {
      if (!ring_->control().workers[id].has_joined.exchange(false) && code >= 0) {
        throw WorkerError(fmt::format("{} {} before it began to work.\n  {}", name_worker(worker),
                                      death.summary(), spawner_->advice_on_early_exit()));
      }
      note_death(worker, death);
    } catch (const WorkerError&) {
      pids_[id] = kGone;
      fail(std::current_exception());
    }
  }

  void grow_arenas() noexcept {
    pthread_setname_np(pthread_self(), "pinfeed-watch");
    while (!ring_->control().header->stopping) {
      pollfd watched{doorbell_.get(), POLLIN, 0};
      poll(&watched, 1, -1);
      if (eventfd_t rings = 0; eventfd_read(doorbell_.get(), &rings) == 0) ring_->grow_arenas();
    }
  }

  std::shared_ptr<Spawner> spawner_;
  std::chrono::milliseconds stop_grace_ = kShortStopGrace;
  std::chrono::steady_clock::time_point next_check_;
  bool is_tending_ = false;
  std::thread grower_;
};

/// The sentinel alone would not do, since any fork of the host holds its other end.
[[noreturn]] void exit_with_host(int pid, int sentinel) {
  pollfd watched{sentinel, POLLIN, 0};
  while (poll(&watched, 1, kHostCheckMs) <= 0 && (getpgid(pid) >= 0 || errno != ESRCH)) {
  }
  _exit(1);
}

}  // namespace

std::unique_ptr<WorkerPool> start_spawned_pool(std::shared_ptr<Ring> ring,
                                               std::shared_ptr<Spawner> spawner,
                                               PoolOptions options) {
  auto pool =
      std::make_unique<SpawnedPool>(std::move(ring), std::move(spawner), std::move(options));
  pool->tend();
  return pool;
}

void serve_spawned(Job& job, int worker, const RingDescriptors& descriptors, int host_pid,
                   int host_sentinel) {
  for (const int descriptor : descriptors) fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  take_worker_signals();
  start_thread("watch the host", [=] { exit_with_host(host_pid, host_sentinel); }).detach();
  const auto [doorbell, control_file, shm, memfd] = descriptors;
  const Mapping memory = map_file(control_file, 0, 0);
  RingControl control = RingControl::at(memory.address);
  control.workers[static_cast<std::size_t>(worker)].has_joined = true;
  Worker(control, {shm, memfd}, job, worker, doorbell).serve({});
}

}  // namespace pinfeed::detail
