#pragma once

#include <cstdint>
#include <string>
#include <vector>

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

  /// Not saved: the file to read for each shard, which for a gzipped one is in the cache.
  std::vector<std::string> plain_tars;
  std::uint64_t fingerprint = 0;
};

}  // namespace pinfeed::detail

namespace pinfeed::sources {

detail::TarTable scan_shards(const std::vector<std::string>& shards, const TarOptions& options);

/// Fills plain_tars of a table that was loaded. Throws Error for a shard of another size.
void reopen_shards(detail::TarTable& table, const TarOptions& options);

}  // namespace pinfeed::sources
