#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <string>

namespace pinfeed::storage {

inline constexpr std::uint64_t kUnknownSize = std::numeric_limits<std::uint64_t>::max();

/// A local file, or what a URL named when it was looked at.
struct Object {
  std::string path{};
  /// Of a URL. Once these are known, an answer with others is an error.
  std::uint64_t size_bytes = kUnknownSize;
  /// The ETag, or else the Last-Modified time. Empty if the server tells neither.
  std::string version{};
  /// Of the disk cache. Empty is the default one.
  std::string cache_folder{};
};

struct ByteRange {
  std::shared_ptr<const Object> object;
  std::uint64_t offset = 0;
  /// For all of an object of unknown size, the most that it may have.
  std::uint64_t size_bytes = 0;
};

}  // namespace pinfeed::storage
