#include <pinfeed/detail/read_window.hpp>

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include <pinfeed/detail/input_file.hpp>
#include <pinfeed/detail/thread.hpp>
#include <pinfeed/remote_error.hpp>

#include "cache/cache_folder.hpp"
#include "remote/download.hpp"
#include "variables.hpp"
#include "window/range_table.hpp"
#include "window/read_plan.hpp"

namespace pinfeed::storage {
namespace {

constexpr std::size_t kFewestTableEntries = std::size_t{1} << 17;
constexpr std::size_t kSmallestWindowBytes = std::size_t{1} << 20;
constexpr std::size_t kFirstDepth = 2;
/// Opening a file and finding it in the page cache takes a tenth of this.
constexpr std::chrono::microseconds kQuickRead{100};
/// A few reads are slow only because their thread had to wait for a core.
constexpr std::size_t kSlowReadWeight = 16;

/// Ends a read that nobody waits for any more.
struct ReadWithdrawn {};

}  // namespace

class ReadWindow::State {
 public:
  explicit State(const WindowOptions& options)
      : max_bytes_(std::max(size_variable("PINFEED_READ_AHEAD_BYTES").value_or(options.max_bytes),
                            kSmallestWindowBytes)),
        max_ranges_(std::max(kFewestTableEntries, 2 * options.needed_ranges)),
        max_threads_(static_cast<std::size_t>(number_variable("PINFEED_CONNECTIONS", 64, 1, 1024))),
        reach_(options.reach),
        table_(options.has_remote_ranges ? std::make_shared<RangeTable>(max_ranges_, max_bytes_)
                                         : nullptr) {}

  ~State() {
    {
      const std::lock_guard lock(mutex_);
      is_closing_ = true;
      clear();
    }
    work_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  // The caller of these holds the mutex.

  // A piece stays until its last range is released, so it may take twice the bytes that are
  // planned.
  bool wants_group() const {
    return group_ends_.size() < needed_groups_ + depth_ + reach_ &&
           plan_.weight_bytes() < max_bytes_ / 2 &&
           plan_.end_range_id() - plan_.first_range_id() < max_ranges_ / 2;
  }

  void add_group(std::span<const WantedRange> ranges) {
    for (const WantedRange& wanted : ranges) {
      if (plan_.end_range_id() - plan_.first_range_id() == max_ranges_) {
        if (table_) ++table_->traffic().overflows;
        break;
      }
      const ByteRange& range = wanted.range;
      const bool is_whole = range.offset == 0 && range.object->size_bytes == kUnknownSize;
      if (table_) table_->announce(plan_.end_range_id(), range);
      plan_.add(wanted,
                is_whole ? std::min(usual_file_bytes_, range.size_bytes) : range.size_bytes);
    }
    group_ends_.push_back(plan_.end_range_id());
  }

  RangeIds need_group() {
    ++needed_groups_;
    return {end_of_groups(needed_groups_ - 1), end_of_groups(needed_groups_)};
  }

  void release_group() {
    retire_before(group_ends_.front());
    group_ends_.pop_front();
    --needed_groups_;
  }

  void clear() {
    retire_before(plan_.end_range_id());
    group_ends_.clear();
    needed_groups_ = 0;
    ++generation_;
    if (table_) table_->wake_readers();
  }

  void advance() {
    read_limit_ = end_of_groups(needed_groups_ + depth_);
    // More depth helps only if a needed read was late although a thread stood idle.
    if (std::exchange(was_late_, false) && idle_threads_ > 0 &&
        plan_.weight_bytes() < max_bytes_ / 2) {
      depth_ = std::min(depth_ + (depth_ + 1) / 2, max_ranges_);
    }
    call_thread();
  }

 private:
  friend class ReadWindow;
  using Lock = std::unique_lock<std::mutex>;

  std::uint64_t end_of_groups(std::size_t count) const {
    count = std::min(count, group_ends_.size());
    return count == 0 ? plan_.first_range_id() : group_ends_[count - 1];
  }

  void retire_before(std::uint64_t range_id) {
    if (table_) table_->retire_before(range_id);
    plan_.drop_before(range_id);
  }

  bool has_work() { return plan_.next_range_id() < read_limit_; }

  void call_thread() {
    if (!has_work()) return;
    work_.notify_one();
    if (idle_threads_ > 0 || threads_.size() == max_threads_) return;
    try {
      threads_.emplace_back([this] { serve(); });
      ++idle_threads_;
    } catch (const std::system_error& error) {
      if (threads_.empty()) detail::throw_no_thread("read ahead", error);
    }
  }

  void serve() {
    pthread_setname_np(pthread_self(), "pinfeed-read");
    Lock lock(mutex_);
    for (;;) {
      work_.wait(lock, [this] { return is_closing_ || has_work(); });
      if (is_closing_) return;
      const std::uint64_t range_id = plan_.next_range_id();
      const auto group = std::ranges::upper_bound(group_ends_, range_id) - group_ends_.begin();
      const Piece piece =
          plan_.take_piece(end_of_groups(static_cast<std::size_t>(group) + 1 + reach_));
      --idle_threads_;
      call_thread();
      if (is_url(piece.range.object->path)) {
        read_remote_piece(piece, lock);
      } else {
        read_local_piece(piece, lock);
      }
      was_late_ = was_late_ || range_id < end_of_groups(needed_groups_);
      ++idle_threads_;
    }
  }

  void note_file_bytes(std::uint64_t bytes) {
    usual_file_bytes_ = (15 * usual_file_bytes_ + bytes) / 16;
  }

  void read_local_piece(const Piece& piece, Lock& lock) {
    lock.unlock();
    const auto start = std::chrono::steady_clock::now();
    const std::uint64_t bytes =
        read_into_page_cache(piece.range.object->path, piece.range.offset, piece.range.size_bytes);
    const bool is_quick =
        std::chrono::steady_clock::now() - start < kQuickRead * piece.range_ids.size();
    lock.lock();
    quick_reads_ =
        is_quick ? quick_reads_ + 1 : quick_reads_ - std::min(quick_reads_, kSlowReadWeight);
    if (piece.range.object->size_bytes == kUnknownSize) note_file_bytes(bytes);
  }

  /// A gap that the disk cache lacks is no reason to fetch the bytes around it again.
  BlockFilter wanted_blocks(const Piece& piece) {
    const std::uint64_t start = piece.range.offset;
    std::vector<bool> blocks(piece.range.size_bytes / kCacheBlockBytes + 1);
    for (const std::uint64_t range_id : piece.range_ids) {
      const ByteRange& range = plan_.at(range_id).wanted.range;
      const auto first = static_cast<std::ptrdiff_t>((range.offset - start) / kCacheBlockBytes);
      const auto last =
          static_cast<std::ptrdiff_t>((range.offset - start + range.size_bytes) / kCacheBlockBytes);
      const bool ends_on_block = (range.offset + range.size_bytes) % kCacheBlockBytes == 0;
      std::fill(blocks.begin() + first, blocks.begin() + last + (ends_on_block ? 0 : 1), true);
    }
    return [start, blocks = std::move(blocks)](std::uint64_t offset) {
      return blocks[(offset - start) / kCacheBlockBytes];
    };
  }

  void read_remote_piece(const Piece& piece, Lock& lock) {
    const auto& [object, offset, size_bytes] = piece.range;
    const bool is_sized = object->size_bytes != kUnknownSize;
    std::shared_ptr<char> memory = is_sized ? table_->allocate(size_bytes) : nullptr;
    const ReadScope scope(
        [this, generation = generation_.load()] {
          if (generation != generation_) throw ReadWithdrawn();
        },
        &table_->traffic());
    const BlockFilter is_wanted = memory ? wanted_blocks(piece) : nullptr;
    auto state = RangeTable::State::here;
    std::string text;
    lock.unlock();
    try {
      if (!is_sized) text = download_unknown(*object, size_bytes);
      if (memory) {
        download_cached(*object, offset,
                        std::as_writable_bytes(std::span(memory.get(), size_bytes)), is_wanted);
      }
    } catch (const ReadWithdrawn&) {
      state = RangeTable::State::absent;
    } catch (const std::exception& error) {
      const bool is_bad_sample = dynamic_cast<const SampleError*>(&error) != nullptr;
      state = is_bad_sample ? RangeTable::State::bad_sample : RangeTable::State::failed;
      text = error.what();
    }
    lock.lock();

    const bool has_text = !is_sized || state != RangeTable::State::here;
    if (!is_sized) note_file_bytes(text.size());
    if (has_text) memory = table_->allocate(text.size() + 1);
    if (has_text && memory) std::copy(text.begin(), text.end(), memory.get());
    for (const std::uint64_t range_id : piece.range_ids) {
      if (range_id < plan_.first_range_id()) continue;
      ReadPlan::Item& item = plan_.at(range_id);
      item.memory = memory;
      const ByteRange& range = item.wanted.range;
      if (!memory) {
        ++table_->traffic().overflows;
        table_->settle(range_id, RangeTable::State::absent, {});
      } else if (has_text) {
        table_->settle(range_id, state, {memory.get(), text.size()});
      } else {
        table_->settle(range_id, state, {memory.get() + (range.offset - offset), range.size_bytes});
      }
    }
    table_->wake_readers();
  }

  std::size_t max_bytes_;
  std::size_t max_ranges_;
  std::size_t max_threads_;
  std::size_t reach_;
  std::shared_ptr<RangeTable> table_;
  /// Counts the calls of clear().
  std::atomic<std::uint64_t> generation_ = 0;

  /// Guards all below, and the table's heap.
  std::mutex mutex_;
  std::condition_variable work_;
  ReadPlan plan_;
  std::deque<std::uint64_t> group_ends_;
  std::size_t needed_groups_ = 0;
  /// How many groups after the needed ones are read.
  std::size_t depth_ = kFirstDepth;
  /// It moves only in advance(), so that no range is read before its neighbours are added.
  std::uint64_t read_limit_ = 0;
  bool was_late_ = false;
  /// What a file of unknown size is expected to have.
  std::uint64_t usual_file_bytes_ = std::uint64_t{256} << 10;
  std::size_t quick_reads_ = 0;
  std::vector<std::thread> threads_;
  std::size_t idle_threads_ = 0;
  bool is_closing_ = false;
};

ReadWindow::ReadWindow(const WindowOptions& options) : state_(std::make_unique<State>(options)) {
  if (!table()) return;
  CacheFolder::begin_loader();
  forget_confirmed_objects();
}

ReadWindow::~ReadWindow() {
  const bool is_remote = table() != nullptr;
  state_.reset();
  if (is_remote) CacheFolder::end_loader();
}

bool ReadWindow::wants_group() const {
  const std::lock_guard lock(state_->mutex_);
  return state_->wants_group();
}

void ReadWindow::set_reach(std::size_t groups) {
  const std::lock_guard lock(state_->mutex_);
  state_->reach_ = groups;
}

void ReadWindow::add_group(std::span<const WantedRange> ranges) {
  const std::lock_guard lock(state_->mutex_);
  state_->add_group(ranges);
}

RangeIds ReadWindow::need_group() {
  const std::lock_guard lock(state_->mutex_);
  return state_->need_group();
}

void ReadWindow::release_group() {
  const std::lock_guard lock(state_->mutex_);
  state_->release_group();
}

void ReadWindow::clear() {
  const std::lock_guard lock(state_->mutex_);
  state_->clear();
}

void ReadWindow::advance() {
  const std::lock_guard lock(state_->mutex_);
  state_->advance();
}

const std::shared_ptr<RangeTable>& ReadWindow::table() const noexcept { return state_->table_; }

const Traffic& ReadWindow::traffic() const noexcept { return table()->traffic(); }

std::size_t ReadWindow::quick_reads() const {
  const std::lock_guard lock(state_->mutex_);
  return state_->quick_reads_;
}

}  // namespace pinfeed::storage
