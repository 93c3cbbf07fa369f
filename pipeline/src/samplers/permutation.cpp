#include "samplers/permutation.hpp"

#include <bit>
#include <numeric>
#include <utility>

namespace pinfeed::detail {

Permutation::Permutation(std::size_t size, Rng rng) : size_(size) {
  if (size <= kLargestTable) {
    table_.resize(size);
    std::iota(table_.begin(), table_.end(), 0);
    for (std::size_t left = size; left > 1; --left) {
      std::swap(table_[left - 1], table_[rng.below(left)]);
    }
    return;
  }
  column_bits_ = static_cast<int>(std::bit_width(size - 1)) / 2;
  rows_ = ((size - 1) >> column_bits_) + 1;
  for (std::uint64_t& key : keys_) key = rng();
}

}  // namespace pinfeed::detail
