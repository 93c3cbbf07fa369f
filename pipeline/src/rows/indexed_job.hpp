#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <pinfeed/dataset.hpp>
#include <pinfeed/detail/job.hpp>

#include "rows/epoch_order.hpp"
#include "rows/slot_layout.hpp"

namespace pinfeed::detail {

class RowWriter;

/// A photo comes from the page cache in a tenth of this, and from a disk in several times as long.
inline constexpr std::int64_t kSlowReadNs = 150'000;

/// The sampler that the options ask for.
std::shared_ptr<Sampler> choose_sampler(const LoaderOptions& options);

/// The workers' side of an indexed data set: loads the wanted rows of a run.
class IndexedJob final : public Job {
 public:
  /// `options` have been through settle_options().
  IndexedJob(AnyDataset dataset, SlotLayout layout, std::vector<DeviceStage> stages,
             const LoaderOptions& options, std::shared_ptr<storage::RangeTable> remote_bytes);

  const AnyDataset& dataset() const noexcept { return dataset_; }
  const SlotLayout& layout() const noexcept { return layout_; }
  bool can_repair(std::size_t stage) const { return stages_[stage].repair != nullptr; }
  bool skips_errors() const noexcept { return skips_errors_; }
  /// Whether the workers find each row's sample themselves. They do for the plain and the shuffled
  /// order, which cost nothing to make again, so that small rows do not wait for the consumer.
  bool looks_up_indices() const noexcept { return plain_sampler_ != nullptr; }

  void start(int worker) override;
  void run(Run& run) override;

 private:
  struct alignas(64) WorkerState {
    std::optional<AnyDataset> own_copy;
    std::optional<EpochOrder> order;
    bool reads_are_slow = false;
  };

  void load(Run& run);
  void load_remote(Run& run);
  void look_up_indices(WorkerState& worker, const RowWriter& writer) const;
  void repair(RowWriter& writer) const;
  bool load_together(const AnyDataset& dataset, RowWriter& writer, Run& run) const;
  void load_singly(const AnyDataset& dataset, RowWriter& writer, Run& run) const;

  AnyDataset dataset_;
  SlotLayout layout_;
  std::vector<DeviceStage> stages_;
  bool skips_errors_;
  bool has_get_batch_;
  std::size_t dataset_size_;
  std::shared_ptr<Sampler> plain_sampler_;
  std::vector<WorkerState> workers_;
  /// Null for local data.
  std::shared_ptr<storage::RangeTable> remote_bytes_;
  /// For a worker on the calling thread.
  std::function<void()> on_wait_;
  std::chrono::duration<double> timeout_;
};

}  // namespace pinfeed::detail
