#include <pinfeed/detail/opaque_loader.hpp>

#include <pinfeed/detail/settings.hpp>
#include <pinfeed/error.hpp>

#include "engine/engine.hpp"
#include "opaque/opaque_request.hpp"

namespace pinfeed::detail {

OpaqueLoader::OpaqueLoader(std::shared_ptr<Job> job, const TableStage& stage,
                           const LoaderOptions& options, std::size_t slots)
    : stage_(stage) {
  // As long a grace as PyTorch gives: a sample may hold a lock, or be writing a cache file.
  const RingShape shape{.slots = slots,
                        .fixed_bytes = kOpaqueFixedBytes,
                        .uses_arena = true,
                        .has_headroom = false,
                        .stop_grace = std::chrono::seconds(5),
                        .deepest = slots};
  engine_ = std::make_unique<Engine>(settle_options(options), shape, std::move(job),
                                     std::vector<DeviceStage>());
}

OpaqueLoader::~OpaqueLoader() = default;

void OpaqueLoader::restart(std::shared_ptr<Job> job) {
  engine_->stop_workers();
  engine_->start_workers(std::move(job));
}

void OpaqueLoader::submit(std::string task, std::uint64_t batch_number, int worker) {
  engine_->submit(std::make_shared<OpaqueRequest>(std::move(task), batch_number, worker, stage_));
}

std::pair<std::string, Batch> OpaqueLoader::take(Stream stream) {
  if (pending() == 0) throw Error("no batch has been asked for.");
  const auto request = std::static_pointer_cast<OpaqueRequest>(engine_->requests().front());
  engine_->set_stream(stream);
  Batch batch = engine_->take();
  return {std::move(request->message()), std::move(batch)};
}

void OpaqueLoader::end_epoch(bool is_complete, bool keeps_workers) {
  engine_->stop_clock(is_complete);
  if (keeps_workers) {
    engine_->cancel();
  } else {
    engine_->stop_workers();
  }
}

std::size_t OpaqueLoader::pending() const { return engine_->requests().size(); }

std::vector<int> OpaqueLoader::worker_pids() const { return engine_->worker_pids(); }

LoaderStats OpaqueLoader::stats() const { return engine_->stats(); }

}  // namespace pinfeed::detail
