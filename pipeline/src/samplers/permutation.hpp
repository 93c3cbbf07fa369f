#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <pinfeed/rng.hpp>

namespace pinfeed::detail {

/// A random order of [0, size) whose every position is found in constant time and memory.
/// Its values are part of the resume format.
///
/// It is a Feistel network on a grid of rows times 2^k columns that just covers the size; a value
/// that lands past the size goes through again. Such a network is measurably uneven on small
/// grids, so small sizes get a Fisher-Yates table instead.
class Permutation {
 public:
  static constexpr std::size_t kLargestTable = 16384;

  Permutation(std::size_t size, Rng rng);

  /// `position` is below the size.
  std::size_t operator()(std::size_t position) const noexcept {
    if (size_ <= kLargestTable) return table_[position];
    std::uint64_t value = position;
    do {
      value = encrypt(value);
    } while (value >= size_);
    return value;
  }

 private:
  __extension__ using Wide = unsigned __int128;

  /// The wyrand generator, with `input` as its counter.
  static std::uint64_t scramble(std::uint64_t key, std::uint64_t input) noexcept {
    const std::uint64_t state = key + input * 0xa0761d6478bd642f;
    const Wide product = static_cast<Wide>(state) * (state ^ 0xe7037ed1a0b428db);
    return static_cast<std::uint64_t>(product >> 64) ^ static_cast<std::uint64_t>(product);
  }

  std::uint64_t encrypt(std::uint64_t value) const noexcept {
    const std::uint64_t mask = (std::uint64_t{1} << column_bits_) - 1;
    std::uint64_t row = value >> column_bits_;
    std::uint64_t column = value & mask;
    for (std::size_t round = 0; round < keys_.size(); round += 2) {
      column ^= scramble(keys_[round], row) & mask;
      row += (scramble(keys_[round + 1], column) >> 32) * rows_ >> 32;
      row -= row >= rows_ ? rows_ : 0;
    }
    return row << column_bits_ | column;
  }

  std::size_t size_;
  std::vector<std::uint16_t> table_;
  /// With four rounds, neighbouring positions keep their distance twice as often as they should.
  std::array<std::uint64_t, 6> keys_{};
  int column_bits_ = 0;
  std::uint64_t rows_ = 0;
};

}  // namespace pinfeed::detail
