#pragma once

#include <cstdint>
#include <string>

#include <pinfeed/detail/input_file.hpp>

namespace pinfeed::storage {

struct UnpackOptions {
  /// Stands for the packed bytes: another path, size or version must give another name.
  std::string name{};
  /// Empty is the default one.
  std::string cache_folder{};
  std::uint64_t max_bytes = 0;
};

/// The path of what a gzip file unpacks to, in the disk cache. Processes that ask together unpack
/// it once. A copy that was changed or removed is made again.
std::string unpacked_copy(InputFile& packed, const UnpackOptions& options);

}  // namespace pinfeed::storage
