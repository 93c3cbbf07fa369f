#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <pinfeed/dataset.hpp>
#include <pinfeed/detail/job.hpp>

#include "rows/slot_layout.hpp"

namespace pinfeed::detail {

class RowWriter;

/// The workers' side of an indexed data set: loads the wanted rows of a run.
class IndexedJob final : public Job {
 public:
  /// `options` have been through settle_options().
  IndexedJob(AnyDataset dataset, SlotLayout layout, const LoaderOptions& options);

  const AnyDataset& dataset() const noexcept { return dataset_; }
  const SlotLayout& layout() const noexcept { return layout_; }
  bool skips_errors() const noexcept { return skips_errors_; }

  void start(int worker) override;
  void run(Run& run) override;

 private:
  struct alignas(64) WorkerState {
    std::optional<AnyDataset> own_copy;
    bool reads_are_slow = false;
  };

  bool load_together(const AnyDataset& dataset, RowWriter& writer, Run& run) const;
  void load_singly(const AnyDataset& dataset, RowWriter& writer, Run& run) const;

  AnyDataset dataset_;
  SlotLayout layout_;
  bool skips_errors_;
  bool has_get_batch_;
  std::vector<WorkerState> workers_;
};

}  // namespace pinfeed::detail
