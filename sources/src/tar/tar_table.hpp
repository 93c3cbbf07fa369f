#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <pinfeed/detail/unpacked_copy.hpp>
#include <pinfeed/tar_index.hpp>

#include "index/string_pool.hpp"

namespace pinfeed::detail {

struct TarTable {
  struct Member {
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    std::uint32_t extension = 0;
    std::uint32_t header_check = 0;
  };

  /// The folder that holds all shards, and their paths from it.
  std::string root;
  sources::StringPool shards;
  /// For each shard: the size of its plain tar, and the number of samples up to its end.
  std::vector<std::uint64_t> shard_bytes;
  std::vector<std::uint64_t> shard_ends;
  /// For each sample: its key, and the number of members up to its end.
  sources::StringPool keys;
  std::vector<std::uint64_t> sample_ends;
  std::vector<Member> members;
  std::vector<std::string> extensions;
  /// For each shard: its ETag, or nothing if it is local.
  std::vector<std::string> versions;

  // The rest is not saved.
  struct OpenShard {
    /// With the secrets of its URL.
    std::string path;
    /// What is read: the shard, or the unpacked copy of a gzipped one.
    std::shared_ptr<const storage::Object> plain_tar;
    std::shared_ptr<const storage::UnpackedCopy> unpacked{};
  };
  std::vector<OpenShard> open_shards;
  TarOptions options;
  std::uint64_t fingerprint = 0;
};

}  // namespace pinfeed::detail

namespace pinfeed::sources {

detail::TarTable scan_shards(const std::vector<std::string>& shards, const TarOptions& options);

/// Fills open_shards of a table that was loaded. Throws Error for another size or version.
void reopen_shards(detail::TarTable& table, const TarOptions& options);

}  // namespace pinfeed::sources
