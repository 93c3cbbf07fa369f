#pragma once

#include <cstdint>
#include <string>

namespace pinfeed::storage {

/// All of a small file, from a disk or a URL, where the server may send it gzipped. Throws Error if
/// it has more than `max_bytes`, or if a cut download could not be told from a whole one.
std::string read_whole(const std::string& path, std::uint64_t max_bytes);

}  // namespace pinfeed::storage
