#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace pinfeed::video::detail {

/// Frame numbers in any order, as the distinct frames to decode and the picture of each.
struct FrameChoice {
  explicit FrameChoice(std::span<const std::uint32_t> numbers)
      : wanted(numbers.begin(), numbers.end()) {
    std::ranges::sort(wanted);
    wanted.erase(std::ranges::unique(wanted).begin(), wanted.end());
    places.resize(wanted.size());
    for (const std::uint32_t number : numbers) {
      const auto picture = std::ranges::lower_bound(wanted, number) - wanted.begin();
      places[picture].push_back(pictures.size());
      pictures.push_back(static_cast<std::uint32_t>(picture));
    }
  }

  std::vector<std::uint32_t> wanted;
  /// For each of the numbers.
  std::vector<std::uint32_t> pictures;
  /// For each picture, where it is among the numbers.
  std::vector<std::vector<std::size_t>> places;
};

}  // namespace pinfeed::video::detail
