#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include <pinfeed/detail/object.hpp>

namespace pinfeed::storage {

struct Fetch {
  std::string url{};
  std::uint64_t offset = 0;
  /// kUnknownSize asks for all of it.
  std::uint64_t size_bytes = kUnknownSize;
  /// Asks for no bytes if the object still has this ETag.
  std::string unless_etag{};
  /// Makes it a request to the bucket of `url`. It is encoded and sorted, as signing needs.
  std::string s3_query{};
  /// Asks the URL itself, and not the place that it last redirected to.
  bool is_first_look = false;
  /// Delivers a body that has the Content-Encoding gzip as it comes, and does not refuse it.
  bool takes_gzip = false;
};

struct Reply {
  enum class Kind { found, unchanged, missing };
  Kind kind = Kind::found;
  /// Of the whole object.
  std::uint64_t size_bytes = kUnknownSize;
  std::string version{};
  bool is_gzipped = false;
};

/// False if both are told, and differ in more than the mark of a weak ETag.
bool may_be_same_version(std::string_view one, std::string_view other);

/// Takes bytes that lie `position` after the start of what was asked for. After a failure they come
/// again from an earlier position. It may throw, and must not wait.
using BytesReceiver = std::function<void(const Reply&, std::uint64_t position, std::string_view)>;

/// One read of a URL, with its signature, redirects and retries. It delivers all that was asked
/// for, as far as the object reaches, or throws RemoteError.
Reply fetch(const Fetch& what, const BytesReceiver& receive);

}  // namespace pinfeed::storage
