#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace pinfeed {

/// Names the device memory that this thread allocates while the tag lives. The innermost one wins.
/// Each distinct name is kept until the process ends.
class MemoryTag {
 public:
  explicit MemoryTag(std::string_view name);
  MemoryTag(const MemoryTag&) = delete;
  MemoryTag& operator=(const MemoryTag&) = delete;
  ~MemoryTag();

 private:
  std::uint32_t outer_;
};

/// The live blocks that carry one tag.
struct TagUsage {
  /// Empty for blocks without a tag.
  std::string tag{};
  std::size_t bytes = 0;
  std::size_t blocks = 0;
  /// What each of the recent steps has left behind on average, or 0 if they did not all add to it.
  std::size_t growth_bytes_per_step = 0;
};

}  // namespace pinfeed
