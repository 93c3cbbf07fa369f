#pragma once

#include <cstddef>
#include <span>

namespace pinfeed::sources {

enum class Stores {
  /// The row stays in the cache, where a GPU reads it faster while the workers keep memory busy.
  cached,
  /// Past the cache, which spares the fetch of each line that is replaced. Only on x86.
  streamed,
};

/// As memcpy, for rows of many pages.
void copy_long_row(const char* in, std::span<std::byte> out, Stores stores) noexcept;

/// As memcpy. A thread streams long rows while it hardly pauses between them, since its copying is
/// then what limits the loader.
void copy_row_bytes(const char* in, std::span<std::byte> out) noexcept;

}  // namespace pinfeed::sources
