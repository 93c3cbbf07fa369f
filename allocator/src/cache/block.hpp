#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include <pinfeed/detail/driver.hpp>

#include "address.hpp"
#include "cache/huge_pages.hpp"
#include "tags.hpp"

namespace pinfeed::detail {

inline constexpr std::size_t kBlockStep = 512;

class Heap;
struct Segment;

enum class BlockState : std::uint8_t { free, live, pending };

/// A piece of a segment, in one cache line. No two free blocks are neighbours.
struct alignas(64) Block {
  struct Links {
    Block* previous;
    Block* next;
  };
  struct Usage {
    std::size_t requested_bytes;
    /// How many allocations came before.
    std::uint64_t serial;
  };

  Address address;
  std::size_t bytes;
  Block* below;
  Block* above;
  Segment* segment;
  union {
    Links links;  // while free
    Usage usage;  // otherwise
  };
  union {
    std::uint32_t bin;  // while free
    TagId tag;          // otherwise
  };
  BlockState state;
  bool used_by_other_streams;
  /// Counted in oversize_allocations.
  bool oversize;

  Address end() const noexcept { return address + bytes; }
  bool is_whole_segment() const noexcept { return below == nullptr && above == nullptr; }
};

/// A cudaMalloc block, or an address range whose pages come and go. Every page under a block that
/// is not free is mapped.
struct Segment {
  Address start = 0;
  std::size_t bytes = 0;
  /// 0 for a cudaMalloc block.
  std::size_t page_bytes = 0;
  /// Everything below this is backed by memory.
  Address backed_end = 0;
  /// Counted in oversize_segments.
  bool oversize = false;
  Heap* heap = nullptr;
  /// Splits and merges keep the lower block, so this never changes.
  Block* first = nullptr;
  /// Up to the highest page that was ever mapped. Zero where there is none.
  std::vector<PageHandle> pages{};

  bool is_mapped(std::size_t page) const noexcept {
    return page < pages.size() && pages[page] != 0;
  }
  Address page_address(std::size_t page) const noexcept { return start + page * page_bytes; }

  /// Calls visit(first, count) for each run of pages in [first, last) that are, or are not, mapped.
  template <class Visit>
  void for_each_run(std::size_t first_page, std::size_t last_page, bool mapped, Visit visit) const {
    if (mapped) last_page = std::min(last_page, pages.size());
    for (std::size_t page = first_page; page < last_page; ++page) {
      const std::size_t run_start = page;
      while (page < last_page && is_mapped(page) == mapped) ++page;
      if (page > run_start) visit(run_start, page - run_start);
    }
  }
};

/// Recycles Block records, so that a warm allocation does not call the host's allocator.
class BlockStore {
 public:
  /// Uninitialised.
  Block* take() {
    if (spare_ == nullptr) [[unlikely]] {
      grow();
    }
    Block* const block = spare_;
    spare_ = block->above;
    return block;
  }
  void put(Block* block) noexcept {
    block->above = spare_;
    spare_ = block;
  }

 private:
  /// Most programs never need a huge page of records.
  static constexpr std::size_t kSmallChunks = 8;
  static constexpr std::size_t kSmallChunkBlocks = 1024;

  [[gnu::noinline]] void grow() {
    auto& chunk = chunks_.emplace_back(
        chunks_.size() < kSmallChunks ? kSmallChunkBlocks : kHugePageBytes / sizeof(Block));
    for (std::size_t i = chunk.size(); i-- > 0;) put(&chunk[i]);
  }

  Block* spare_ = nullptr;
  std::vector<HugePageVector<Block>> chunks_;
};

}  // namespace pinfeed::detail
