#pragma once

#include <string>

#include <pinfeed/detail/input_file.hpp>
#include <pinfeed/tar_index.hpp>

namespace pinfeed::sources {

/// The shard's own path if it is a plain tar file. For a gzipped one, that of its unpacked copy in
/// the disk cache.
std::string plain_tar_of(storage::InputFile& shard, const TarOptions& options);

}  // namespace pinfeed::sources
