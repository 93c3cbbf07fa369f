#include <pinfeed/detail/permutation.hpp>

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

namespace pinfeed::detail {
namespace {

/// Of a Fisher-Yates table, and of a table of shifts.
constexpr std::size_t kMostTableEntries = 16384;

/// The wyrand generator, with `input` as its counter.
std::uint64_t wyrand_at(std::uint64_t key, std::uint64_t input) noexcept {
  __extension__ using Wide = unsigned __int128;
  const std::uint64_t state = key + input * 0xa0761d6478bd642f;
  const Wide product = static_cast<Wide>(state) * (state ^ 0xe7037ed1a0b428db);
  return static_cast<std::uint64_t>(product >> 64) ^ static_cast<std::uint64_t>(product);
}

}  // namespace

Permutation::Permutation(std::size_t size, Rng rng) : size_(size) {
  if (size <= kMostTableEntries) {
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

  const std::uint64_t inputs = std::max(rows_, std::uint64_t{1} << column_bits_);
  if (inputs <= kMostTableEntries) shifts_.resize(inputs);
  for (std::size_t input = 0; input < shifts_.size(); ++input) {
    for (std::size_t round = 0; round < kRounds; ++round) {
      shifts_[input][round] = static_cast<std::uint16_t>(shift(round, input));
    }
  }
}

std::uint64_t Permutation::shift(std::size_t round, std::uint64_t input) const noexcept {
  const std::uint64_t bits = wyrand_at(keys_[round], input);
  return round % 2 == 0 ? bits & ((std::uint64_t{1} << column_bits_) - 1)
                        : (bits >> 32) * rows_ >> 32;
}

template <class Shift>
std::size_t Permutation::walk(std::uint64_t value, const Shift& shift_of) const noexcept {
  do {
    std::uint64_t row = value >> column_bits_;
    std::uint64_t column = value ^ row << column_bits_;
#pragma GCC unroll 3
    for (std::size_t round = 0; round < kRounds; round += 2) {
      column ^= shift_of(round, row);
      row += shift_of(round + 1, column);
      row = std::min(row, row - rows_);  // modulo rows_, without a branch
    }
    value = row << column_bits_ | column;
  } while (value >= size_);
  return value;
}

std::size_t Permutation::operator()(std::size_t position) const noexcept {
  if (!shifts_.empty()) {
    return walk(position,
                [&](std::size_t round, std::uint64_t input) { return shifts_[input][round]; });
  }
  if (!table_.empty()) return table_[position];
  return walk(position,
              [&](std::size_t round, std::uint64_t input) { return shift(round, input); });
}

}  // namespace pinfeed::detail
