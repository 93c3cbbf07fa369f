#include "tar/shard_cache.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <random>

#include <pinfeed/detail/fingerprint.hpp>
#include <pinfeed/detail/gzip.hpp>
#include <pinfeed/detail/unpacked_copy.hpp>

namespace pinfeed::sources {
namespace {

std::uint64_t key_of_packed(const storage::InputFile& shard) {
  detail::Fingerprint key;
  if (const auto& remote = shard.remote()) {
    // Without a version, nothing tells whether an earlier run's copy is still right.
    static const std::string kThisRun = std::to_string(std::random_device()());
    key.add(remote->path).add(shard.size_bytes());
    return key.add(remote->version.empty() ? kThisRun : remote->version).value();
  }
  std::error_code ignored;
  key.add(std::filesystem::canonical(shard.path(), ignored).native()).add(shard.size_bytes());
  return key.add(static_cast<std::uint64_t>(shard.modified_ns())).value();
}

}  // namespace

std::string plain_tar_of(storage::InputFile& shard, const TarOptions& options) {
  if (!storage::is_gzip(shard.read_at(0, 2))) return shard.path();
  return storage::unpacked_copy(shard, {fmt::format("{:016x}", key_of_packed(shard)),
                                        options.cache_folder, options.max_unpacked_bytes});
}

}  // namespace pinfeed::sources
