#include "loader/read_ahead.hpp"

#include <algorithm>

#include <pinfeed/detail/host_limits.hpp>
#include <pinfeed/log.hpp>

#include "rows/indexed_job.hpp"

namespace pinfeed::detail {
namespace {

/// Holds two pieces for each lane of the default block shuffle, with samples of 250 KB.
constexpr std::size_t kUsualWindowBytes = std::size_t{2} << 30;
/// Where the sampler promises nothing, waiting for more neighbours would only hold memory.
constexpr std::size_t kUsualReach = 2;
constexpr std::size_t kRangesPerRow = 4;
constexpr std::size_t kQuickReadsToClose = 512;

std::size_t window_bytes() {
  return std::min(kUsualWindowBytes,
                  usable_memory().free_bytes / 4 / static_cast<std::size_t>(ranks_on_node()));
}

}  // namespace

ReadAhead::ReadAhead(const AnyDataset& dataset, const Shard& shard, BlockLayout layout,
                     std::size_t batches, NextOrder next_order)
    : shard_(shard),
      options_{.has_remote_ranges = dataset.is_remote(),
               .needed_ranges = batches * shard.batch_size * kRangesPerRow},
      next_order_(std::move(next_order)) {
  set_layout(layout);
  if (!is_remote()) return;
  options_.max_bytes = window_bytes();
  window_ = std::make_unique<storage::ReadWindow>(options_);
}

void ReadAhead::set_layout(BlockLayout layout) {
  options_.reach = kUsualReach + layout.block_samples * layout.lanes / shard_.global_batch_size();
  if (window_) window_->set_reach(options_.reach);
}

std::shared_ptr<storage::RangeTable> ReadAhead::table() const {
  return is_remote() ? window_->table() : nullptr;
}

storage::RangeIds ReadAhead::request(const AnyDataset& dataset, const Cursor& place,
                                     std::size_t outstanding) {
  if (!window_) return {};
  if (requested_ != outstanding || (!announced_.empty() && announced_.front() != place)) {
    restart(outstanding);
  }
  if (announced_.empty()) {
    next_ = place;
    announce_batch(dataset);
  }
  announced_.pop_front();
  ++requested_;
  const storage::RangeIds range_ids = window_->need_group();
  while (has_ranges_ && window_->wants_group()) {
    if (next_.rows(shard_) == 0) {
      auto order = next_order_(*next_.order);
      if (!order || Cursor{order}.rows(shard_) == 0) break;
      next_ = {std::move(order), 0};
    }
    announce_batch(dataset);
  }
  window_->advance();
  return range_ids;
}

void ReadAhead::restart(std::size_t outstanding) {
  window_->clear();
  announced_.clear();
  for (requested_ = 0; requested_ < outstanding; ++requested_) {
    window_->add_group({});
    window_->need_group();
  }
}

void ReadAhead::announce_batch(const AnyDataset& dataset) {
  std::vector<storage::WantedRange> wanted;
  ByteRanges ranges;
  try {
    for (const std::int64_t index : next_.indices(shard_)) {
      ranges.clear();
      dataset.locate(static_cast<std::size_t>(index), ranges);
      for (storage::ByteRange& range : ranges) {
        wanted.push_back({std::move(range), static_cast<std::uint64_t>(index)});
      }
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its batch will meet it again
  }
  has_ranges_ = has_ranges_ || !wanted.empty();
  window_->add_group(wanted);
  announced_.push_back(next_);
  next_.advance(shard_);
}

void ReadAhead::deliver(std::size_t rows, std::int64_t read_ns) {
  if (!window_) {
    slow_batches_ = read_ns > kSlowReadNs * static_cast<std::int64_t>(rows) ? slow_batches_ + 1 : 0;
    if (slow_batches_ < patience_) return;
    if (options_.max_bytes == 0) options_.max_bytes = window_bytes();
    window_ = std::make_unique<storage::ReadWindow>(options_);
    return;
  }
  if (requested_ == 0) return;
  --requested_;
  window_->release_group();
  if (!is_remote() && (!has_ranges_ || window_->quick_reads() >= kQuickReadsToClose)) {
    window_.reset();
    announced_.clear();
    requested_ = slow_batches_ = 0;
    // Large samples are slow to read even from the page cache.
    patience_ *= 2;
  } else if (is_remote() && !has_warned_ && window_->traffic().overflows > 0) {
    has_warned_ = true;
    log(LogLevel::warning,
        "the memory for reading ahead is too small for these batches, so workers fetch samples one "
        "at a time. Raise PINFEED_READ_AHEAD_BYTES.");
  }
}

void ReadAhead::add_to(LoaderStats& stats) const {
  if (!is_remote()) return;
  const storage::Traffic& traffic = window_->traffic();
  stats.network_requests = traffic.requests;
  stats.fetched_bytes = traffic.fetched_bytes;
  stats.network_seconds = 1e-9 * static_cast<double>(traffic.request_ns);
  stats.network_wait_seconds = 1e-9 * static_cast<double>(traffic.wait_ns);
  stats.disk_cache_hits = traffic.cache_hits;
  stats.disk_cache_hit_bytes = traffic.cache_hit_bytes;
}

}  // namespace pinfeed::detail
