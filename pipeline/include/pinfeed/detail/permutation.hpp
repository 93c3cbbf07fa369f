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
  Permutation(std::size_t size, Rng rng);

  /// `position` is below the size.
  std::size_t operator()(std::size_t position) const noexcept;

 private:
  /// With four rounds, neighbouring positions keep their distance twice as often as they should.
  static constexpr std::size_t kRounds = 6;

  /// What an even round adds to the column of a row, and an odd one to the row of a column.
  std::uint64_t shift(std::size_t round, std::uint64_t input) const noexcept;
  template <class Shift>
  std::size_t walk(std::uint64_t value, const Shift& shift_of) const noexcept;

  std::size_t size_;
  std::vector<std::uint16_t> table_;
  std::array<std::uint64_t, kRounds> keys_{};
  int column_bits_ = 0;
  std::uint64_t rows_ = 0;
  /// shift() for each input and round, where that is a small table. It only saves time.
  std::vector<std::array<std::uint16_t, kRounds>> shifts_;
};

}  // namespace pinfeed::detail
