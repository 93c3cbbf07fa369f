#include "simulated/memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include <pinfeed/error.hpp>

#include "address.hpp"

namespace pinfeed::detail {
namespace {

constexpr int kUnreservedMapping = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

}  // namespace

SimulatedMemory::~SimulatedMemory() {
  if (!backed_) return;
  for (const auto& [start, range] : ranges_) munmap(range.mapping, range.bytes + kPageBytes);
}

void* SimulatedMemory::allocate(std::size_t bytes) {
  if (bytes > info().free_bytes) return nullptr;
  void* const memory = reserve(bytes);
  if (memory == nullptr) return nullptr;
  if (backed_) mprotect(memory, bytes, PROT_READ | PROT_WRITE);
  ranges_.at(address_of(memory)).is_allocation = true;
  used_bytes_ += bytes;
  return memory;
}

void SimulatedMemory::deallocate(void* memory) noexcept {
  const auto found = ranges_.find(address_of(memory));
  if (found == ranges_.end() || !found->second.is_allocation) std::abort();
  used_bytes_ -= found->second.bytes;
  release(memory);
}

void* SimulatedMemory::reserve(std::size_t bytes) {
  void* mapping = nullptr;
  Address start = next_address_;
  if (backed_) {
    mapping = mmap(nullptr, bytes + kPageBytes, PROT_NONE, kUnreservedMapping, -1, 0);
    if (mapping == MAP_FAILED) return nullptr;
    start = align_up(address_of(mapping), kPageBytes);
  }
  next_address_ += align_up(bytes, kPageBytes);
  ranges_[start] = {bytes, mapping};
  return pointer_to(start);
}

void SimulatedMemory::release(void* start) noexcept {
  const auto range = ranges_.extract(address_of(start));
  if (range.empty()) std::abort();
  if (backed_) munmap(range.mapped().mapping, range.mapped().bytes + kPageBytes);
}

PageHandle SimulatedMemory::create_page() {
  if (kPageBytes > info().free_bytes) return 0;
  used_bytes_ += kPageBytes;
  page_is_mapped_[++last_page_] = false;
  return last_page_;
}

void SimulatedMemory::destroy_page(PageHandle page) noexcept {
  const auto entry = page_is_mapped_.extract(page);
  if (entry.empty() || entry.mapped()) std::abort();
  used_bytes_ -= kPageBytes;
}

void SimulatedMemory::map(void* start, std::span<const PageHandle> pages) {
  const Range* const range = range_holding(start, pages.size() * kPageBytes);
  if (range == nullptr || range->is_allocation || address_of(start) % kPageBytes != 0) {
    throw CudaError("mapping device pages failed: the addresses are not reserved");
  }
  Address address = address_of(start);
  for (const PageHandle page : pages) {
    const auto found = page_is_mapped_.find(page);
    if (found == page_is_mapped_.end() || found->second ||
        !mappings_.emplace(address, Mapping{page}).second) {
      throw CudaError("mapping device pages failed: the page or the address is taken");
    }
    found->second = true;
    address += kPageBytes;
  }
  if (backed_) mprotect(start, pages.size() * kPageBytes, PROT_READ | PROT_WRITE);
}

void SimulatedMemory::unmap(void* start, std::size_t count) noexcept {
  for (std::size_t i = 0; i < count; ++i) {
    const auto mapping = mappings_.extract(address_of(start) + i * kPageBytes);
    if (mapping.empty()) std::abort();
    page_is_mapped_[mapping.mapped().page] = false;
  }
  if (backed_ &&
      mmap(start, count * kPageBytes, PROT_NONE, kUnreservedMapping | MAP_FIXED, -1, 0) != start) {
    std::abort();
  }
}

void SimulatedMemory::share(void* start, std::size_t count) {
  if (!is_mapped(start, count * kPageBytes)) throw CudaError("only mapped pages can be shared");
  for (std::size_t i = 0; i < count; ++i)
    mappings_.at(address_of(start) + i * kPageBytes).shared = true;
}

bool SimulatedMemory::is_mapped(const void* start, std::size_t bytes) const {
  const Range* const range = range_holding(start, bytes);
  if (range == nullptr) return false;
  if (range->is_allocation) return true;
  const Address end = address_of(start) + bytes;
  for (Address page = align_down(address_of(start), kPageBytes); page < end; page += kPageBytes) {
    if (!mappings_.contains(page)) return false;
  }
  return true;
}

MemoryInfo SimulatedMemory::info() const {
  return {capacity_bytes_ - std::min(capacity_bytes_, used_bytes_ + foreign_bytes_),
          capacity_bytes_};
}

std::size_t SimulatedMemory::shared_page_count() const {
  return static_cast<std::size_t>(std::count_if(
      mappings_.begin(), mappings_.end(), [](const auto& entry) { return entry.second.shared; }));
}

const SimulatedMemory::Range* SimulatedMemory::range_holding(const void* start,
                                                             std::size_t bytes) const {
  const auto after = ranges_.upper_bound(address_of(start));
  if (after == ranges_.begin()) return nullptr;
  const auto& [first, range] = *std::prev(after);
  return address_of(start) + bytes <= first + range.bytes ? &range : nullptr;
}

}  // namespace pinfeed::detail
