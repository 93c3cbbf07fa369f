#pragma once

#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/request.hpp"
#include "rows/epoch_order.hpp"
#include "rows/indexed_job.hpp"

namespace pinfeed::detail {

/// Some positions of an epoch's order, and how to have them loaded.
struct RowRange {
  std::size_t first_position = 0;
  std::size_t position_stride = 1;
  /// Of the stretch. A position from here on is padding.
  std::size_t end_position = 0;
  std::size_t rows = 0;
  /// Zero when the calling thread does the work.
  int workers = 0;
  /// Whether the rows may leave their heavy work to the device stage.
  bool offloads = false;
  storage::RangeIds range_ids{};
};

/// A batch of an indexed data set. It decides what becomes of rows that fail or are rejected.
class IndexedRequest final : public Request {
 public:
  IndexedRequest(std::shared_ptr<const IndexedJob> job, std::shared_ptr<const EpochOrder> order,
                 const RowRange& range);

  const std::shared_ptr<const EpochOrder>& order() const noexcept { return order_; }
  const RowRange& range() const noexcept { return range_; }
  std::size_t padding_rows() const noexcept;
  /// Once delivered: how long its workers spent reading.
  std::int64_t read_ns() const noexcept { return read_ns_; }
  /// Once delivered: why the skipped rows' own samples were left out, in their order.
  std::vector<std::string> skip_reasons() const;

  RunOffer write(Ring& ring, std::size_t slot) override;
  std::vector<std::size_t> review(const SlotMemory& memory) override;
  std::vector<std::size_t> reject(const SlotMemory& memory,
                                  std::span<const Rejection> rejections) override;
  SlotContents collect(const SlotMemory& memory) override;
  std::string describe(std::int64_t item) const override;

 private:
  struct Skip {
    std::string reason;
    std::size_t attempts = 0;
    std::int64_t substitute = 0;
  };

  std::size_t run_count() const noexcept;
  void substitute(const SlotRecords& slot, std::size_t row, const std::string& cause);
  void want_again(const SlotRecords& slot, std::size_t row, std::vector<std::size_t>& runs) const;
  std::string explain(std::size_t row, const std::string& cause) const;
  std::int64_t index_of(std::size_t row) const;

  std::shared_ptr<const IndexedJob> job_;
  std::shared_ptr<const EpochOrder> order_;
  RowRange range_;
  std::size_t rows_per_run_;
  /// Empty if the workers look them up.
  std::vector<std::int64_t> indices_;
  /// Guards the skips, which describe() reads while review() may change them.
  mutable std::mutex mutex_;
  std::map<std::size_t, Skip> skips_;
  std::int64_t read_ns_ = 0;
  std::exception_ptr original_error_;
  std::exception_ptr sampler_error_;
};

}  // namespace pinfeed::detail
