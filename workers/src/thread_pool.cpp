#include <oneapi/tbb/task_arena.h>
#include <pthread.h>

#include <chrono>
#include <future>
#include <system_error>
#include <thread>
#include <utility>

#include <pinfeed/log.hpp>

#include "pools.hpp"
#include "worker.hpp"

namespace pinfeed::detail {
namespace {

/// Threads of our own in a TBB arena: TBB alone would give no more threads than there are cores.
class ThreadPool final : public WorkerPool {
 public:
  ThreadPool(std::shared_ptr<Ring> ring, const std::shared_ptr<Job>& job, PoolOptions options)
      : WorkerPool(std::move(ring), std::move(options)) {
    const auto count = static_cast<int>(ring_->control().workers.size());
    auto arena = std::make_shared<tbb::task_arena>(count, static_cast<unsigned>(count));
    arena->initialize();
    try {
      for (int id = 0; id < count; ++id) {
        std::promise<void> end;
        ended_.push_back(end.get_future());
        // A thread owns all that it touches, since a stuck one is left behind.
        threads_.emplace_back(
            [ring = ring_, job, arena, id, cpus = options_.cpus, end = std::move(end)]() mutable {
              pthread_setname_np(pthread_self(), "pinfeed-worker");
              arena->execute([&] { Worker(*ring, *job, id).serve(cpus); });
              end.set_value();
            });
      }
    } catch (const std::system_error& error) {
      stop();
      throw_cannot("start a worker thread", error.code().value());
    }
  }

  ~ThreadPool() override { stop(); }

 private:
  void stop() noexcept {
    ring_->stop_workers();
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
    for (std::size_t id = 0; id < threads_.size(); ++id) {
      if (ended_[id].wait_until(deadline) == std::future_status::ready) {
        threads_[id].join();
        continue;
      }
      threads_[id].detach();
      log(LogLevel::warning,
          name_worker(static_cast<int>(id)) +
              " is still inside the data set, and a thread cannot be killed. It ends when that "
              "call returns: keep what the data set refers to alive until then.");
    }
  }

  std::vector<std::thread> threads_;
  std::vector<std::future<void>> ended_;
};

}  // namespace

std::unique_ptr<WorkerPool> start_thread_pool(std::shared_ptr<Ring> ring,
                                              const std::shared_ptr<Job>& job,
                                              PoolOptions options) {
  return std::make_unique<ThreadPool>(std::move(ring), job, std::move(options));
}

}  // namespace pinfeed::detail
