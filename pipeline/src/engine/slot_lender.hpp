#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>

#include "engine/slot_queue.hpp"

namespace pinfeed::detail {

/// Lends ring slots to the consumer as batch memory, but never so many that the workers stall.
class SlotLender {
 public:
  // Two, because a loop in Python still holds one batch while it fetches the next.
  explicit SlotLender(std::size_t slot_count)
      : limit_(std::min(slot_count - 1, std::max<std::size_t>(2, slot_count / 2))) {}

  /// Null if too many are out.
  std::shared_ptr<Storage> lend(std::shared_ptr<SlotLease> lease) const {
    if (static_cast<std::size_t>(loan_count_.use_count()) > limit_) return nullptr;
    auto loan = std::make_shared<Loan>();
    loan->counted = loan_count_;
    loan->lease = std::move(lease);
    return loan;
  }

 private:
  struct Loan final : Storage {
    std::shared_ptr<const void> counted;
    std::shared_ptr<SlotLease> lease;
  };

  std::size_t limit_;
  /// Each loan holds a copy, so its count is one more than theirs.
  std::shared_ptr<const void> loan_count_ = std::make_shared<char>();
};

}  // namespace pinfeed::detail
