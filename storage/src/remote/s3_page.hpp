#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <pinfeed/detail/remote.hpp>

namespace pinfeed::storage {

struct S3Page {
  /// Named by their whole keys.
  std::vector<RemoteEntry> entries{};
  /// Empty on the last page.
  std::string next_token{};
};

/// An answer to ListObjectsV2. `folder` is for messages.
S3Page parse_s3_page(std::string_view xml, std::string_view folder);

}  // namespace pinfeed::storage
