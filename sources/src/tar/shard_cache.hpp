#pragma once

#include <string>

#include <pinfeed/tar_index.hpp>

namespace pinfeed::sources {

/// `shard` itself if it is a plain tar file, and otherwise its unpacked copy in the cache, which
/// is made if it is not there. Any number of threads and processes may ask at once.
std::string plain_tar_of(const std::string& shard, const TarOptions& options);

}  // namespace pinfeed::sources
