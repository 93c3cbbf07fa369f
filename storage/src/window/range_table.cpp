#include "window/range_table.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <boost/interprocess/managed_external_buffer.hpp>
#include <climits>

#include <pinfeed/remote_error.hpp>

namespace pinfeed::storage {

struct alignas(64) RangeTable::Header {
  Traffic traffic;
  std::atomic<std::uint64_t> first_live_range_id{0};
  /// A futex.
  std::atomic<std::uint32_t> changes{0};
};

/// All atomic, since a reader whose batch was withdrawn may look while the entry is used anew.
struct RangeTable::Entry {
  std::atomic<std::uint64_t> object;
  std::atomic<std::uint64_t> offset;
  std::atomic<std::uint64_t> size_bytes;
  std::atomic<const char*> data;
  std::atomic<std::uint64_t> data_bytes;
  std::atomic<State> state;
};

struct RangeTable::Heap {
  boost::interprocess::managed_external_buffer buffer;
};

std::uint64_t identity_of(const Object& object) noexcept {
  const std::hash<std::string> hash;
  return hash(object.path) ^ (hash(object.version) << 1) ^ object.size_bytes;
}

RangeTable::RangeTable(std::size_t entries, std::size_t heap_bytes) {
  const std::size_t heap_offset = (sizeof(Header) + entries * sizeof(Entry) + 4095) / 4096 * 4096;
  // Its pages cost nothing until they are written, and do not count against /dev/shm.
  try {
    mapping_ = SharedMapping(heap_offset + heap_bytes);
  } catch (const Error& error) {
    throw Error(std::string(error.what()) + " PINFEED_READ_AHEAD_BYTES sets how much.");
  }
  header_ = new (mapping_.bytes().data()) Header;
  entries_ = {reinterpret_cast<Entry*>(header_ + 1), entries};
  heap_ = std::make_unique<Heap>(
      Heap{{boost::interprocess::create_only, &mapping_.bytes()[heap_offset], heap_bytes}});
}

RangeTable::~RangeTable() = default;

Traffic& RangeTable::traffic() const noexcept { return header_->traffic; }

RangeTable::Entry& RangeTable::entry(std::uint64_t range_id) const noexcept {
  return entries_[range_id % entries_.size()];
}

std::shared_ptr<char> RangeTable::allocate(std::size_t size_bytes) {
  void* memory = heap_->buffer.allocate(size_bytes, std::nothrow);
  if (memory == nullptr) return nullptr;
  return {static_cast<char*>(memory), [this](char* used) { heap_->buffer.deallocate(used); }};
}

void RangeTable::announce(std::uint64_t range_id, const ByteRange& range) noexcept {
  Entry& place = entry(range_id);
  place.state = State::coming;
  place.object = identity_of(*range.object);
  place.offset = range.offset;
  place.size_bytes = range.size_bytes;
}

void RangeTable::settle(std::uint64_t range_id, State state, std::string_view bytes) noexcept {
  Entry& place = entry(range_id);
  place.data = bytes.data();
  place.data_bytes = bytes.size();
  place.state = state;
}

void RangeTable::retire_before(std::uint64_t range_id) noexcept {
  header_->first_live_range_id = range_id;
}

void RangeTable::wake_readers() noexcept {
  ++header_->changes;
  syscall(SYS_futex, &header_->changes, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

RangeTable::State RangeTable::wait_for(std::uint64_t range_id) const {
  if (const State state = entry(range_id).state; state != State::coming) return state;
  const WaitClock clock;
  for (;;) {
    const std::uint32_t seen = header_->changes;
    const State state = entry(range_id).state;
    if (state != State::coming || range_id < header_->first_live_range_id) return state;
    const timespec time{0, std::chrono::nanoseconds(kCheckInterval).count()};
    syscall(SYS_futex, &header_->changes, FUTEX_WAIT, seen, &time, nullptr, 0);
    check_patience();
  }
}

bool RangeTable::read(ReadScope& scope, const Object& object, std::uint64_t offset,
                      std::uint64_t size_bytes, const std::function<void(std::string_view)>& take) {
  const std::uint64_t identity = identity_of(object);
  const auto covers = [&](const Entry& one) {
    return one.object == identity && one.offset <= offset &&
           offset + size_bytes <= one.offset + one.size_bytes;
  };
  const auto [first, end] = scope.range_ids;
  std::uint64_t range_id = scope.likely;
  for (std::uint64_t left = end - first;; --left, ++range_id) {
    if (left == 0) return false;
    if (range_id >= end) range_id = first;
    if (covers(entry(range_id))) break;
  }
  scope.likely = range_id;

  const State state = wait_for(range_id);
  const std::string_view bytes(entry(range_id).data, entry(range_id).data_bytes);
  const std::uint64_t skipped = offset - entry(range_id).offset;
  const auto require_live = [&] {
    if (range_id < header_->first_live_range_id) throw RemoteError("the read was withdrawn.");
  };
  require_live();
  if (state == State::absent) return false;
  if (state == State::bad_sample) throw SampleError(std::string(bytes));
  if (state == State::failed) throw RemoteError(std::string(bytes));
  take(bytes.substr(skipped, size_bytes));
  require_live();
  return true;
}

}  // namespace pinfeed::storage
