#include "rows/indexed_request.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <pinfeed/detail/text.hpp>

namespace pinfeed::detail {
namespace {

/// With several runs each, workers finish a batch together although samples differ in cost.
constexpr std::size_t kRunsPerWorker = 4;
/// Enough to find a good sample when nine in ten are bad.
constexpr std::size_t kMostSubstitutes = 200;

std::size_t choose_rows_per_run(const RowRange& range) {
  const std::size_t runs = std::clamp<std::size_t>(
      static_cast<std::size_t>(range.workers) * kRunsPerWorker, 1, Ring::kMaxRuns);
  return (range.rows + runs - 1) / runs;
}

}  // namespace

IndexedRequest::IndexedRequest(std::shared_ptr<const IndexedJob> job,
                               std::shared_ptr<const EpochOrder> order, const RowRange& range)
    : job_(std::move(job)),
      order_(std::move(order)),
      range_(range),
      rows_per_run_(choose_rows_per_run(range)),
      indices_(job_->looks_up_indices() && !order_->is_given() && !order_->has_stretches()
                   ? 0
                   : range.rows) {
  try {
    order_->look_up(range.first_position, range.position_stride, indices_, range.end_position);
  } catch (...) {
    // Like any other error, it waits for this batch's turn.
    sampler_error_ = std::current_exception();
  }
}

std::size_t IndexedRequest::run_count() const noexcept {
  return (range_.rows + rows_per_run_ - 1) / rows_per_run_;
}

std::size_t IndexedRequest::padding_rows() const noexcept {
  // A rank gets at most one position past the end.
  return range_.first_position + (range_.rows - 1) * range_.position_stride >= range_.end_position
             ? 1
             : 0;
}

std::vector<std::string> IndexedRequest::skip_reasons() const {
  std::vector<std::string> reasons;
  reasons.reserve(skips_.size());
  for (const auto& [row, skip] : skips_) reasons.push_back(skip.reason);
  return reasons;
}

RunOffer IndexedRequest::write(Ring& ring, std::size_t slot) {
  if (sampler_error_) std::rethrow_exception(sampler_error_);
  const SlotRecords records = job_->layout().records(ring.memory(slot).fixed);
  records.header = {.rows = range_.rows,
                    .rows_per_run = rows_per_run_,
                    .epoch = order_->epoch(),
                    .seed = order_->seed(),
                    .first_position = range_.first_position,
                    .position_stride = range_.position_stride,
                    .range_ids = range_.range_ids,
                    .original_error = range_.workers == 0 ? &original_error_ : nullptr};
  std::fill_n(records.runs.begin(), run_count(),
              RunRecord{.time = {}, .has_indices = !indices_.empty()});
  std::fill_n(records.states.begin(), range_.rows, RowState::wanted);
  std::fill_n(records.rejected_by.begin(), range_.rows, 0);
  std::fill_n(records.valid.begin(), range_.rows, true);
  std::fill_n(records.offloads.begin(), range_.rows, range_.offloads ? Offload::yes : Offload::no);
  std::copy(indices_.begin(), indices_.end(), records.indices.begin());
  return {run_count()};
}

std::vector<std::size_t> IndexedRequest::review(const SlotMemory& memory) {
  const SlotRecords slot = job_->layout().records(memory.fixed);
  std::vector<std::size_t> runs;
  for (std::size_t row = 0; row < range_.rows; ++row) {
    const RowState state = slot.states[row];
    if (state == RowState::done) continue;
    if (state != RowState::wanted) {
      const std::string cause(memory.text_at(slot.errors[row]));
      if (state != RowState::failed || !job_->skips_errors()) {
        if (original_error_) std::rethrow_exception(original_error_);
        if (state == RowState::unreachable) throw RemoteError(printable_lines(cause));
        throw SampleError(explain(row, cause));
      }
      substitute(slot, row, cause);
    }
    want_again(slot, row, runs);
  }
  return runs;
}

std::vector<std::size_t> IndexedRequest::reject(const SlotMemory& memory,
                                                std::span<const Rejection> rejections) {
  const SlotRecords slot = job_->layout().records(memory.fixed);
  std::vector<std::size_t> runs;
  for (const auto& [row, stage] : rejections) {
    if (slot.states[row] == RowState::wanted) continue;  // by an earlier stage
    if (slot.offloads[row] == Offload::yes || slot.rejected_by[row] != 0) {
      // Each stage gets one try at a repair.
      const bool repairs = job_->can_repair(stage) && stage >= slot.rejected_by[row];
      slot.rejected_by[row] = repairs ? stage + 1 : 0;
      slot.offloads[row] = Offload::rejected;
    } else {
      const std::string cause = "a device stage rejected it, although nothing was offloaded";
      if (!job_->skips_errors()) throw SampleError(explain(row, cause));
      substitute(slot, row, cause);
    }
    want_again(slot, row, runs);
  }
  return runs;
}

void IndexedRequest::substitute(const SlotRecords& slot, std::size_t row,
                                const std::string& cause) {
  const std::string reason = explain(row, cause);
  const std::lock_guard lock(mutex_);
  Skip& skip = skips_.try_emplace(row, Skip{reason}).first->second;
  if (++skip.attempts > kMostSubstitutes) {
    throw SampleError(fmt::format(
        "{}\n  The {} samples tried in its place failed too, so skipping cannot help. Look for "
        "a common cause with pinfeed check.",
        skip.reason, kMostSubstitutes));
  }
  skip.substitute = order_->substitute(range_.first_position + row * range_.position_stride,
                                       skip.attempts, range_.end_position);
  slot.indices[row] = skip.substitute;
  slot.valid[row] = false;
}

void IndexedRequest::want_again(const SlotRecords& slot, std::size_t row,
                                std::vector<std::size_t>& runs) const {
  slot.states[row] = RowState::wanted;
  if (runs.empty() || runs.back() != row / rows_per_run_) runs.push_back(row / rows_per_run_);
}

SlotContents IndexedRequest::collect(const SlotMemory& memory) {
  const auto valid = job_->layout().records(memory.fixed).valid.first(range_.rows);
  std::ranges::fill(valid.last(padding_rows()), false);
  SlotContents contents = job_->layout().contents(memory, run_count(), job_->skips_errors());
  std::erase_if(contents.skipped_rows, [&](std::size_t row) { return !skips_.contains(row); });
  read_ns_ = 0;
  for (const RunTime& time : contents.times)
    read_ns_ += time.phase_ns[static_cast<std::size_t>(Phase::read)];
  return contents;
}

std::int64_t IndexedRequest::index_of(std::size_t row) const {
  const std::lock_guard lock(mutex_);
  // A stall report may pair a worker's row with the batch that it has just left.
  row = std::min(row, range_.rows - 1);
  if (const auto skip = skips_.find(row); skip != skips_.end()) return skip->second.substitute;
  if (!indices_.empty()) return indices_[row];
  std::int64_t index = 0;
  order_->look_up(range_.first_position + row * range_.position_stride, 1, {&index, 1});
  return index;
}

std::string IndexedRequest::describe(std::int64_t item) const {
  const std::int64_t index = index_of(static_cast<std::size_t>(item));
  const std::string name = job_->dataset().describe(static_cast<std::size_t>(index));
  return name.empty() ? fmt::format("sample {}", index)
                      : fmt::format("sample {} ({})", index, printable(name));
}

std::string IndexedRequest::explain(std::size_t row, const std::string& cause) const {
  const std::int64_t index = index_of(row);
  const std::string name = printable(job_->dataset().describe(static_cast<std::size_t>(index)));
  const std::string text = printable_lines(cause);
  if (text.find(name) != std::string::npos) return fmt::format("sample {}: {}", index, text);
  return fmt::format("sample {} ({}): {}", index, name, text);
}

}  // namespace pinfeed::detail
