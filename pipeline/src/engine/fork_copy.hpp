#pragma once

#include <cstddef>
#include <list>
#include <span>

namespace pinfeed::detail {

/// While this lives, a forked child gets the pages of `bytes` as a private copy. The ring and
/// pinned memory are shared with a child, which would otherwise see the parent refill them.
///
/// Nothing is copied before a fork. A child must not destroy one that it has inherited.
class ForkCopy {
 public:
  explicit ForkCopy(std::span<std::byte> bytes);
  ForkCopy(const ForkCopy&) = delete;
  ForkCopy& operator=(const ForkCopy&) = delete;
  ~ForkCopy();

 private:
  struct Registry;
  static Registry& registry();

  void update() noexcept;
  void put_in_place() const noexcept;

  std::span<std::byte> pages_;
  /// Kept from one fork to the next, so that many children share one copy.
  void* copy_ = nullptr;
  bool is_mapped_ = false;
  std::list<ForkCopy*>::iterator entry_;
};

}  // namespace pinfeed::detail
