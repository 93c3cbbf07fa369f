#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pinfeed::sources {

/// Many strings in two allocations.
struct StringPool {
  std::string bytes;
  std::vector<std::uint64_t> ends;

  std::size_t size() const noexcept { return ends.size(); }

  std::string_view operator[](std::size_t index) const noexcept {
    const std::size_t begin = index == 0 ? 0 : ends[index - 1];
    return {bytes.data() + begin, ends[index] - begin};
  }

  std::string_view common_prefix() const noexcept {
    std::string_view common = ends.empty() ? std::string_view() : (*this)[0];
    for (std::size_t i = 1; i < size(); ++i) {
      const std::string_view text = (*this)[i];
      if (!text.starts_with(common))
        common = {common.begin(), std::ranges::mismatch(common, text).in1};
    }
    return common;
  }

  void push_back(std::string_view text) {
    bytes += text;
    ends.push_back(bytes.size());
  }

  void shrink_to_fit() {
    bytes.shrink_to_fit();
    ends.shrink_to_fit();
  }
};

}  // namespace pinfeed::sources
