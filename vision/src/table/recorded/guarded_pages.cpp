#include "table/recorded/guarded_pages.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <array>
#include <bit>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <utility>
#include <vector>

#include <pinfeed/error.hpp>

namespace pinfeed::vision::detail {
namespace {

constexpr int kPrivatePages = MAP_PRIVATE | MAP_ANONYMOUS;

/// A range has a power of two of bytes, and more than were asked for, so that the address just past
/// an array is in no other.
int range_order(std::size_t size_bytes) {
  constexpr std::size_t kLargestPageBytes = 1 << 16;
  return static_cast<int>(std::bit_width(size_bytes | (kLargestPageBytes - 1)));
}

/// By order. Most arrays are never touched, and then cost no system call.
std::vector<std::byte*>& spare_ranges(int order) {
  static auto* const ranges = new std::array<std::vector<std::byte*>, 65>;
  return (*ranges)[order];
}

std::byte* mapped_or_throw(void* pages, std::size_t size_bytes) {
  if (pages != MAP_FAILED) return static_cast<std::byte*>(pages);
  throw Error(fmt::format("cannot map {} bytes for an array: {}.", size_bytes,
                          std::generic_category().message(errno)));
}

bool (*mend_fault)(std::uintptr_t) = nullptr;
struct sigaction earlier_action {};

void on_page_fault(int number, siginfo_t* info, void* /*context*/) {
  const int saved_errno = errno;
  const bool is_fault = info->si_code > 0;
  if (!is_fault || !mend_fault(reinterpret_cast<std::uintptr_t>(info->si_addr))) {
    // The earlier handler may pass it back, and then the default ends the process.
    const struct sigaction next = std::exchange(earlier_action, {});
    sigaction(number, &next, nullptr);
    if (!is_fault) static_cast<void>(raise(number));
  }
  errno = saved_errno;
}

}  // namespace

std::byte* reserve_pages(std::size_t size_bytes) {
  const int order = range_order(size_bytes);
  std::vector<std::byte*>& spare = spare_ranges(order);
  if (spare.empty()) {
    return mapped_or_throw(mmap(nullptr, std::size_t{1} << order, PROT_NONE, kPrivatePages, -1, 0),
                           size_bytes);
  }
  std::byte* pages = spare.back();
  spare.pop_back();
  return pages;
}

void release_pages(std::byte* pages, std::size_t size_bytes, bool were_filled) noexcept {
  const int order = range_order(size_bytes);
  if (were_filled) {
    munmap(pages, std::size_t{1} << order);
  } else {
    spare_ranges(order).push_back(pages);
  }
}

void fill_pages(std::byte* pages, std::size_t size_bytes,
                const std::function<void(std::byte*)>& fill) {
  const int flags = kPrivatePages | (fill ? MAP_POPULATE : 0);
  std::byte* memory =
      mapped_or_throw(mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, flags, -1, 0), size_bytes);
  try {
    if (fill) fill(memory);
    mapped_or_throw(mremap(memory, size_bytes, size_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, pages),
                    size_bytes);
  } catch (...) {
    munmap(memory, size_bytes);
    throw;
  }
}

void handle_page_faults(bool (*mend)(std::uintptr_t)) {
  mend_fault = mend;
  // Not on the alternate stack, which is too small for a decoder.
  struct sigaction ours {};
  ours.sa_sigaction = on_page_fault;
  ours.sa_flags = SA_SIGINFO;
  struct sigaction before {};
  sigaction(SIGSEGV, &ours, &before);
  if (before.sa_sigaction != on_page_fault) earlier_action = before;
}

}  // namespace pinfeed::vision::detail
