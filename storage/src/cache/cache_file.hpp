#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <pinfeed/detail/file_descriptor.hpp>

// What all files of the disk cache have in common.

namespace pinfeed::storage {

/// Names entries, which are private to a user. A change would only empty the cache.
std::uint64_t cache_hash(std::string_view text);

/// Tells remote objects apart. It may hold a secret, so keep only its hash.
std::string remote_name(std::string_view url);

/// Whether equal versions mean equal bytes. A weak ETag promises only the same meaning.
inline bool is_strong_version(std::string_view version) noexcept {
  return !version.empty() && !version.starts_with("W/");
}

/// A hash of each block, plus `first_seed` and the block's number. None is 0, as which a hole
/// reads. zlib's CRC-32 would take several times as long for blocks this small.
std::vector<std::uint32_t> block_checksums(std::span<const std::byte> bytes,
                                           std::size_t block_bytes, std::uint64_t first_seed);

int open_entry(const std::filesystem::path& file);
bool read_exactly(const FileDescriptor& file, std::span<std::byte> bytes, std::uint64_t offset);
/// False, with errno set, if it fails.
bool write_exactly(int descriptor, std::span<const std::byte> bytes, std::uint64_t offset);

/// A write past `ulimit -f` would end the process with SIGXFSZ.
bool fits_file_limit(std::uint64_t size_bytes) noexcept;

}  // namespace pinfeed::storage
