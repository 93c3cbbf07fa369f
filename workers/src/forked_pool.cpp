#include <fmt/core.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <thread>
#include <utility>

#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/detail/thread.hpp>
#include <pinfeed/error.hpp>

#include "fork_server.hpp"
#include "own_offsets_job.hpp"
#include "pools.hpp"
#include "process_pool.hpp"
#include "worker.hpp"

namespace pinfeed::detail {
namespace {

constexpr int kServerCheckMs = 500;
/// A fork takes milliseconds, unless the fork server has been stopped.
constexpr std::chrono::seconds kLongestStart{10};

/// Forked workers, and a thread that replaces dead ones and grows arenas for them.
class ForkedPool final : public ProcessPool {
 public:
  ForkedPool(std::shared_ptr<Ring> ring, Job& job, PoolOptions options)
      : ProcessPool(std::move(ring), std::move(options)),
        own_offsets_job_(job, pids_.size()),
        job_(job.wants_own_offsets() ? own_offsets_job_ : job),
        server_(
            job_,
            [&](int id) {
              Worker(ring_->control(), ring_->space().descriptors(), job_, id, doorbell_.get())
                  .serve(options_.cpus);
            },
            std::array{doorbell_.get(), ring_->space().descriptors()[0],
                       ring_->space().descriptors()[1]}),
        supervisor_(start_thread("watch the workers", [this] { supervise(); })) {}

  ~ForkedPool() override {
    ring_->stop_workers();
    eventfd_write(doorbell_.get(), 1);
    supervisor_.join();
  }

  std::vector<int> pids() override {
    const auto deadline = std::chrono::steady_clock::now() + kLongestStart;
    std::vector<int> running;
    for (const std::atomic<int>& word : pids_) {
      int pid = word;
      for (; pid == kStarting && std::chrono::steady_clock::now() < deadline; pid = word) {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      }
      if (pid > 0) running.push_back(pid);
    }
    return running;
  }
  void set_stop_grace(std::chrono::milliseconds grace) noexcept override {
    server_.set_stop_grace(grace);
  }

 private:
  void supervise() noexcept {
    pthread_setname_np(pthread_self(), "pinfeed-watch");
    try {
      start_next_worker();
      while (!ring_->control().header->stopping) watch();
    } catch (...) {
      // Nobody hears of the workers' ends from here on, and a pid may be used again.
      std::fill(pids_.begin(), pids_.end(), kGone);
      fail(std::current_exception());
    }
  }

  /// One request at a time, so that neither side can fill the socket while the other does too.
  void start_next_worker() {
    if (requested_ < pids_.size()) server_.start_worker(static_cast<int>(requested_++));
  }

  void watch() {
    std::array<pollfd, 2> watched{{{doorbell_.get(), POLLIN, 0}, {server_.socket(), POLLIN, 0}}};
    const int ready = poll(watched.data(), watched.size(), kServerCheckMs);
    if (ring_->control().header->stopping) return;
    if (eventfd_t rings = 0; eventfd_read(doorbell_.get(), &rings) == 0) ring_->grow_arenas();
    if (ready == 0 && server_.has_ended()) throw_server_lost();
    if (watched[1].revents == 0) return;

    const auto report = server_.receive();
    if (!report) throw_server_lost();
    if (report->kind == ServerReport::Kind::cannot_fork) {
      throw_cannot("fork a worker", report->status);
    }
    if (report->kind == ServerReport::Kind::started) {
      pids_.at(static_cast<std::size_t>(report->worker)) = report->pid;
      start_next_worker();
    } else if (note_death(report->worker, WorkerDeath(report->status))) {
      server_.start_worker(report->worker);
    }
  }

  [[noreturn]] void throw_server_lost() const {
    throw WorkerError(fmt::format(
        "the fork server (pid {}) was killed, and its workers with it. That is usually the OOM "
        "killer (see dmesg) or a kill command.\n  No batch is lost: pass this loader's {} "
        "to a new one, or rerun with num_workers=0.",
        server_.pid(), spelled({"state()", "state_dict()"})));
  }

  std::size_t requested_ = 0;
  OwnOffsetsJob own_offsets_job_;
  Job& job_;
  ForkServer server_;
  std::thread supervisor_;
};

}  // namespace

std::unique_ptr<WorkerPool> start_forked_pool(std::shared_ptr<Ring> ring, Job& job,
                                              PoolOptions options) {
  return std::make_unique<ForkedPool>(std::move(ring), job, std::move(options));
}

}  // namespace pinfeed::detail
