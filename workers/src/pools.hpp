#pragma once

#include <memory>

#include <pinfeed/detail/worker_pool.hpp>

namespace pinfeed::detail {

std::unique_ptr<WorkerPool> start_thread_pool(std::shared_ptr<Ring> ring,
                                              const std::shared_ptr<Job>& job, PoolOptions options);

std::unique_ptr<WorkerPool> start_forked_pool(std::shared_ptr<Ring> ring, Job& job,
                                              PoolOptions options);

std::unique_ptr<WorkerPool> start_spawned_pool(std::shared_ptr<Ring> ring,
                                               std::shared_ptr<Spawner> spawner,
                                               PoolOptions options);

}  // namespace pinfeed::detail
