#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include <pinfeed/detail/read_window.hpp>

namespace pinfeed::storage {

/// One request, and the ranges that it serves.
struct Piece {
  ByteRange range;
  std::vector<std::uint64_t> tickets;
};

/// The ranges of a window in the order of their use, each under a ticket, and the choice of those
/// that share a request.
class ReadPlan {
 public:
  struct Item {
    WantedRange wanted;
    std::uint64_t object = 0;
    /// Its size, or a guess.
    std::uint64_t weight_bytes = 0;
    bool is_taken = false;
    /// Keeps its bytes until it is dropped.
    std::shared_ptr<char> memory = nullptr;
  };

  std::uint64_t first_ticket() const noexcept { return first_; }
  std::uint64_t end_ticket() const noexcept { return first_ + items_.size(); }
  std::uint64_t weight_bytes() const noexcept { return weight_bytes_; }
  Item& at(std::uint64_t ticket) { return items_[ticket - first_]; }

  void add(const WantedRange& wanted, std::uint64_t weight_bytes);
  void drop_before(std::uint64_t ticket);

  /// The first range that no piece has taken, or end_ticket().
  std::uint64_t next_ticket();
  /// That range, with its neighbours that come before `horizon`.
  Piece take_piece(std::uint64_t horizon);

 private:
  using Place = std::tuple<std::uint64_t, std::uint64_t, std::uint64_t>;
  Place place_of(std::uint64_t ticket);

  std::deque<Item> items_;
  std::uint64_t first_ = 0;
  std::uint64_t next_ = 0;
  std::uint64_t weight_bytes_ = 0;
  /// The object, offset and ticket of each range that is not taken.
  std::set<Place> waiting_;
};

}  // namespace pinfeed::storage
