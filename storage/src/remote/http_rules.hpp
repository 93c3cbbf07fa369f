#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <pinfeed/detail/object.hpp>

#include "remote/http.hpp"

// What an answer's headers and an S3 error's body mean.

namespace pinfeed::storage {

/// What the header does not tell is kUnknownSize.
struct ContentRange {
  std::uint64_t first = kUnknownSize;
  std::uint64_t last = kUnknownSize;
  std::uint64_t size_bytes = kUnknownSize;
};
/// "bytes FIRST-LAST/SIZE", or "bytes */SIZE".
ContentRange parse_content_range(std::string_view text);

enum class Coding { none, gzip, other };
/// What lies between a body with this Content-Encoding and the bytes of the file at `path`.
Coding coding_of(std::string_view header, std::string_view path);

/// The longer of the pauses that Retry-After and RateLimit ask for.
double asked_pause_seconds(const HttpResponse& response);

/// The text of one element. The rest of an error may repeat the access key.
std::string s3_error_field(std::string_view body, std::string_view name);

bool is_worth_retrying(int status, std::string_view s3_code);

}  // namespace pinfeed::storage
