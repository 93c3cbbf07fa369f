#include <pinfeed/detail/worker_pool.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>

#include "pools.hpp"
#include "worker.hpp"

namespace pinfeed::detail {
namespace {

class CallingThreadPool final : public WorkerPool {
 public:
  CallingThreadPool(std::shared_ptr<Ring> ring, std::shared_ptr<Job> job, PoolOptions options)
      : WorkerPool(std::move(ring), std::move(options)),
        job_(std::move(job)),
        worker_(*ring_, *job_, 0) {
    job_->start(0);
    ring_->control().workers[0].started = true;
  }
  ~CallingThreadPool() override { job_->stop(0); }

  bool help() override {
    try {
      return worker_.do_run();
    } catch (...) {
      fail(std::current_exception());
      throw;
    }
  }

 private:
  std::shared_ptr<Job> job_;
  Worker worker_;
};

}  // namespace

std::unique_ptr<WorkerPool> WorkerPool::start(std::shared_ptr<Ring> ring, std::shared_ptr<Job> job,
                                              PoolOptions options) {
  if (options.kind == PoolKind::processes) {
    if (auto spawner = job->spawner()) {
      return start_spawned_pool(std::move(ring), std::move(spawner), std::move(options));
    }
    return start_forked_pool(std::move(ring), *job, std::move(options));
  }
  if (options.kind == PoolKind::threads) {
    return start_thread_pool(std::move(ring), job, std::move(options));
  }
  return std::make_unique<CallingThreadPool>(std::move(ring), std::move(job), std::move(options));
}

WorkerPool::WorkerPool(std::shared_ptr<Ring> ring, PoolOptions options)
    : ring_(std::move(ring)), options_(std::move(options)) {}

void WorkerPool::check() const {
  int id = 0;
  for (const WorkerControl& worker : ring_->control().workers) {
    if (worker.failed) {
      throw WorkerError(fmt::format(
          "{} {}: {}\n  To debug it in this process, rerun with num_workers=0.", name_worker(id),
          worker.started ? "failed" : "could not start", printable_lines(worker.failure.data())));
    }
    ++id;
  }
  const std::lock_guard lock(error_mutex_);
  if (error_) std::rethrow_exception(error_);
}

void WorkerPool::fail(std::exception_ptr error) {
  {
    const std::lock_guard lock(error_mutex_);
    if (!error_) error_ = std::move(error);
  }
  ring_->announce_change();
}

std::string WorkerPool::name_worker(int worker) const {
  const int pid = pid_of(worker);
  return pid <= 0 ? fmt::format("worker {}", worker)
                  : fmt::format("worker {} (pid {})", worker, pid);
}

std::string WorkerPool::describe_work(int worker, std::size_t slot) const {
  const std::int64_t item = ring_->control().workers[static_cast<std::size_t>(worker)].item;
  return item < 0 ? "a batch" : options_.describe(slot, item);
}

std::string WorkerPool::describe_stall(std::optional<std::size_t> slot) const {
  constexpr std::size_t kMostNamed = 4;
  const RingControl& control = ring_->control();
  std::vector<std::string> findings;
  const auto look_at = [&](std::size_t busy_slot) {
    for (const std::uint32_t word : control.slots[busy_slot].active_runs()) {
      if (!run_word::is_claimed(word)) continue;
      const int worker = run_word::owner(word);
      findings.push_back(name_worker(worker) + " is still loading " +
                         describe_work(worker, busy_slot));
    }
  };
  if (slot) look_at(*slot);
  if (findings.empty()) {
    for (std::size_t other = 0; other < control.slots.size(); ++other) look_at(other);
    for (std::size_t worker = 0; worker < control.workers.size(); ++worker) {
      if (control.workers[worker].started) continue;
      findings.push_back(name_worker(static_cast<int>(worker)) + " is still in init_worker");
    }
  }
  if (findings.empty()) return "";

  std::string text;
  for (std::size_t i = 0; i < std::min(findings.size(), kMostNamed); ++i) {
    text += (i == 0 ? "" : "; ") + findings[i];
  }
  if (findings.size() > kMostNamed) text += fmt::format("; {} more", findings.size() - kMostNamed);
  text += ".\n  ";
  if (options_.kind == PoolKind::processes) {
    text += fmt::format(
        "OpenMP, and locks that another thread held, hang in a forked process: if the data set "
        "uses any, use thread workers ({}{}).\n  ",
        option("worker_mode", "thread"),
        spelled({.cpp = "",
                 .python = " for a Loader, or multiprocessing_context='spawn' for a DataLoader"}));
  }
  return text + "To debug it in this process, rerun with num_workers=0.";
}

}  // namespace pinfeed::detail
