#include "engine/fork_copy.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <mutex>

namespace pinfeed::detail {
namespace {

std::span<std::byte> pages_around(std::span<std::byte> bytes) {
  if (bytes.empty()) return {};
  static const auto page_bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t before = reinterpret_cast<std::uintptr_t>(bytes.data()) % page_bytes;
  return {bytes.data() - before,
          (before + bytes.size() + page_bytes - 1) / page_bytes * page_bytes};
}

}  // namespace

struct ForkCopy::Registry {
  Registry() { pthread_atfork(before_fork, in_parent, in_child); }

  static void before_fork() {
    registry().mutex.lock();
    for (ForkCopy* entry : registry().entries) entry->update();
  }

  static void in_parent() { registry().mutex.unlock(); }

  static void in_child() {
    for (const ForkCopy* entry : registry().entries) entry->put_in_place();
    registry().entries.clear();
    registry().mutex.unlock();
  }

  std::mutex mutex;
  std::list<ForkCopy*> entries;
};

/// Never destroyed, since a batch may be freed after it would have been.
ForkCopy::Registry& ForkCopy::registry() {
  static auto* const only = new Registry;
  return *only;
}

ForkCopy::ForkCopy(std::span<std::byte> bytes) : pages_(pages_around(bytes)) {
  const std::lock_guard lock(registry().mutex);
  entry_ = registry().entries.insert(registry().entries.end(), this);
}

ForkCopy::~ForkCopy() {
  {
    const std::lock_guard lock(registry().mutex);
    registry().entries.erase(entry_);
  }
  if (copy_ != nullptr) munmap(copy_, pages_.size());
}

void ForkCopy::update() noexcept {
  const std::size_t size = pages_.size();
  // A framework may have moved its tensor elsewhere, and unmapped these pages.
  is_mapped_ = size > 0 && msync(pages_.data(), size, MS_ASYNC) == 0;
  if (!is_mapped_ || (copy_ != nullptr && std::memcmp(copy_, pages_.data(), size) == 0)) return;
  if (copy_ == nullptr) {
    void* const fresh =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (fresh == MAP_FAILED) return;
    madvise(fresh, size, MADV_HUGEPAGE);
    copy_ = fresh;
  }
  std::memcpy(copy_, pages_.data(), size);
}

void ForkCopy::put_in_place() const noexcept {
  if (!is_mapped_) return;
  const std::size_t size = pages_.size();
  // Without a copy, a crash on reading is better than another batch's values.
  if (copy_ == nullptr ||
      mremap(copy_, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, pages_.data()) == MAP_FAILED) {
    mprotect(pages_.data(), size, PROT_NONE);
  }
}

}  // namespace pinfeed::detail
