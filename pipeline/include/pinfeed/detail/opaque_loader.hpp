#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <pinfeed/batch.hpp>
#include <pinfeed/detail/opaque_batch.hpp>
#include <pinfeed/options.hpp>
#include <pinfeed/stats.hpp>

namespace pinfeed::detail {

class Engine;

/// The ring and the workers for opaque batches, whose job answers through OpaqueAnswer. For one
/// thread at a time; make it with make_process_owned.
class OpaqueLoader {
 public:
  OpaqueLoader(std::shared_ptr<Job> job, const TableStage& stage, const LoaderOptions& options,
               std::size_t slots);
  ~OpaqueLoader();

  /// Replaces the workers, and keeps the ring.
  void restart(std::shared_ptr<Job> job);
  /// `worker` is -1 for whichever is free. Messages name the batch by its number.
  void submit(std::string task, std::uint64_t batch_number, int worker);
  /// The oldest task's message and batch. See Engine::take() for what an exception leaves.
  std::pair<std::string, Batch> take(Stream stream);
  /// Withdraws every task.
  void end_epoch(bool is_complete, bool keeps_workers);

  std::size_t pending() const;
  std::vector<int> worker_pids() const;
  LoaderStats stats() const;

 private:
  const TableStage& stage_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace pinfeed::detail
