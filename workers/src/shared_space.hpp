#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include <pinfeed/detail/ring.hpp>

#include "descriptor.hpp"
#include "free_ranges.hpp"

namespace pinfeed::detail {

/// Where a segment lies in the ring's files.
struct FileRange {
  std::uint32_t file = 0;
  std::uint64_t offset = 0;
  std::uint64_t size_bytes = 0;
  /// Where the parent has it mapped.
  std::byte* parent_address = nullptr;

  bool operator==(const FileRange&) const = default;
};

/// A shared mapping, which ends with its last copy.
struct Mapping {
  std::byte* address = nullptr;
  std::shared_ptr<void> owner;
};

/// In bytes, and at least one page.
std::size_t whole_pages(std::size_t bytes);

/// A size of 0 maps the whole file. Throws SharedMemoryError.
Mapping map_file(int descriptor, std::uint64_t offset, std::size_t size_bytes);

/// A nameless file of zeros. It does not count against /dev/shm.
Descriptor make_memory_file(std::size_t size_bytes);

/// A shared mapping whose pages exist already, so that a write can never raise SIGBUS. When its
/// last copy goes, so do the pages, even if a child still has them mapped.
struct SharedSegment {
  FileRange extent;
  std::shared_ptr<void> owner;

  std::span<std::byte> bytes() const noexcept { return {extent.parent_address, extent.size_bytes}; }
  /// Whole pages of it. They keep all the others too.
  SharedSegment part(std::size_t start, std::size_t size_bytes) const {
    return {{extent.file, extent.offset + start, size_bytes, extent.parent_address + start}, owner};
  }
};

/// The pages that a ring's files hold. Its segments share this, since they may outlive it.
struct HeldPages {
  std::atomic<std::size_t> bytes{0};
  std::mutex mutex;
  /// By file: those that the kernel would not take back, as under gVisor, and later segments reuse.
  std::array<FreeRanges, 2> unused;
};

/// The two nameless files behind a ring: one in /dev/shm, and a memfd for when that is too small.
/// Both are opened before the fork, so workers can map what is added later.
class SharedSpace {
 public:
  explicit SharedSpace(const RingOptions& options);

  /// One segment for each size, or a SharedMemoryError. `ring_bytes` is what the whole ring is
  /// expected to need, for the report. Not thread-safe.
  std::vector<SharedSegment> reserve(std::span<const std::size_t> sizes_bytes,
                                     std::size_t ring_bytes);
  /// For memory that the ring can do without, and that so must not fill /dev/shm.
  SharedSegment reserve_in_memfd(std::size_t size_bytes);
  std::size_t reserved_bytes() const noexcept { return held_->bytes; }

  /// By FileRange::file, for worker processes to map.
  std::array<int, 2> descriptors() const noexcept { return {files_[0].get(), files_[1].get()}; }

 private:
  /// The offset in the current file of that many bytes of pages.
  std::uint64_t find_pages(std::size_t size_bytes, std::size_t ring_bytes);
  /// Adds pages at the end. False, with none added, if the ring has moved to the memfd instead.
  bool extend(std::size_t size_bytes, std::size_t ring_bytes);
  void check_memory_limits(std::size_t size_bytes, std::size_t ring_bytes);
  void leave_shm(std::size_t ring_bytes, int error_number);
  std::string describe_need(std::size_t ring_bytes) const;
  SharedSegment adopt(FileRange extent);

  RingOptions options_;
  std::array<Descriptor, 2> files_;
  /// Why there is no file in /dev/shm.
  int shm_errno_ = 0;
  std::uint32_t current_file_;
  std::uint64_t end_offset_ = 0;
  std::shared_ptr<HeldPages> held_ = std::make_shared<HeldPages>();
  bool has_warned_of_memory_ = false;
};

}  // namespace pinfeed::detail
