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
  std::vector<std::uint64_t> range_ids;
};

/// The ranges of a window in the order of their use, each under a id, and the choice of those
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

  std::uint64_t first_range_id() const noexcept { return first_; }
  std::uint64_t end_range_id() const noexcept { return first_ + items_.size(); }
  std::uint64_t weight_bytes() const noexcept { return weight_bytes_; }
  Item& at(std::uint64_t range_id) { return items_[range_id - first_]; }

  void add(const WantedRange& wanted, std::uint64_t weight_bytes);
  void drop_before(std::uint64_t range_id);

  /// The first range that no piece has taken, or end_id().
  std::uint64_t next_range_id();
  /// That range, with its neighbours that come before `horizon`.
  Piece take_piece(std::uint64_t horizon);

 private:
  using Place = std::tuple<std::uint64_t, std::uint64_t, std::uint64_t>;
  Place place_of(std::uint64_t range_id);

  std::deque<Item> items_;
  std::uint64_t first_ = 0;
  std::uint64_t next_ = 0;
  std::uint64_t weight_bytes_ = 0;
  /// The object, offset and id of each range that is not taken.
  std::set<Place> waiting_;
};

}  // namespace pinfeed::storage
