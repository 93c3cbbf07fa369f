#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include <pinfeed/detail/object.hpp>
#include <pinfeed/detail/read_scope.hpp>
#include <pinfeed/detail/shared_mapping.hpp>

namespace pinfeed::storage {

/// Adds the time for which it lives to the thread's Traffic::wait_ns.
class WaitClock {
 public:
  ~WaitClock() {
    const std::chrono::nanoseconds time = std::chrono::steady_clock::now() - start_;
    current_traffic().wait_ns += static_cast<std::uint64_t>(time.count());
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// The memory through which a window hands remote bytes to its readers: a ring of entries, one for
/// each range, and a heap. Processes that are forked later share it. Readers take no lock and write
/// only counters, so they may be killed at any time.
class RangeTable {
 public:
  enum class State : std::uint32_t {
    coming,
    here,
    /// The heap had no room, so the reader fetches the range itself.
    absent,
    /// The bytes are the text of a SampleError, or of a RemoteError.
    bad_sample,
    failed,
  };

  RangeTable(std::size_t entries, std::size_t heap_bytes);
  RangeTable(const RangeTable&) = delete;
  RangeTable& operator=(const RangeTable&) = delete;
  ~RangeTable();

  Traffic& traffic() const noexcept;
  std::size_t capacity() const noexcept { return entries_.size(); }

  // The window's side, for one thread at a time.

  /// Null if there is no room. The memory goes back to the heap with its last owner.
  std::shared_ptr<char> allocate(std::size_t size_bytes);
  void announce(std::uint64_t range_id, const ByteRange& range) noexcept;
  /// `bytes` are in the heap, and stay until the id is retired.
  void settle(std::uint64_t range_id, State state, std::string_view bytes) noexcept;
  void retire_before(std::uint64_t range_id) noexcept;
  void wake_readers() noexcept;

  /// Waits for a range that one of the scope's ids covers, and passes its bytes to `take`.
  /// False if they do not come this way. Throws the error that the window met.
  bool read(ReadScope& scope, const Object& object, std::uint64_t offset, std::uint64_t size_bytes,
            const std::function<void(std::string_view)>& take);

 private:
  struct Header;
  struct Entry;
  struct Heap;

  Entry& entry(std::uint64_t range_id) const noexcept;
  State wait_for(std::uint64_t range_id) const;

  SharedMapping mapping_;
  Header* header_;
  std::span<Entry> entries_;
  std::unique_ptr<Heap> heap_;
};

/// Tells objects apart, also in another process.
std::uint64_t identity_of(const Object& object) noexcept;

}  // namespace pinfeed::storage
