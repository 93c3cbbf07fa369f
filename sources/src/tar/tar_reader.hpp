#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <pinfeed/detail/input_file.hpp>

namespace pinfeed::sources {

inline constexpr std::size_t kTarBlockBytes = 512;

struct TarFile {
  /// Without a leading "./" or "/".
  std::string name;
  /// Of the data, which its header comes right before.
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::uint32_t header_check = 0;
  /// One that has not been resolved.
  bool is_symbolic_link = false;
};

/// The files of a ustar, GNU, pax or V7 archive, in order. A link is its target under another name.
/// `shard` is for messages. An archive that `was_indexed` passed an earlier scan, which may have
/// accepted more padding and left symbolic links out, so those are no error.
std::vector<TarFile> list_tar(const storage::InputFile& archive, std::string_view shard,
                              std::size_t max_header_bytes, bool was_indexed = false);

/// Whether it is litter, or lies in a hidden folder or one such as __meta__.
bool is_hidden_member(std::string_view name);

/// A hash of the name and size in a header block.
std::uint32_t tar_header_check(std::string_view block) noexcept;

}  // namespace pinfeed::sources
