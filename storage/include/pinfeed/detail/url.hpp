#pragma once

#include <string>
#include <string_view>

// In s3://BUCKET/KEY the key stands as it is. An http(s) URL is percent-encoded, and its password
// and query count as secrets.

namespace pinfeed::storage {

inline bool is_s3_url(std::string_view path) noexcept { return path.starts_with("s3://"); }

inline bool is_url(std::string_view path) noexcept {
  return path.starts_with("https://") || path.starts_with("http://") || is_s3_url(path);
}

/// Together, in this order, they are the URL without its fragment.
struct UrlParts {
  std::string_view scheme;  ///< With "://".
  std::string_view user;    ///< With "@".
  std::string_view host;
  std::string_view path;
  std::string_view query;  ///< With "?".
};
UrlParts split_url(std::string_view url) noexcept;

/// A URL without its user, password and query. A local path stays as it is.
std::string public_path(std::string_view path);

/// The same for every URL in a message.
std::string without_secrets(std::string_view text);

/// The URL of the file `name`, which is plain text, in a folder.
std::string url_below(std::string_view folder, std::string_view name);

/// The folder that `url` lies in, without a query.
std::string folder_of_url(std::string_view url);

/// Leaves letters, digits, "-._~" and the characters in `kept` as they are.
std::string percent_encoded(std::string_view text, std::string_view kept = "");
std::string percent_decoded(std::string_view text);

}  // namespace pinfeed::storage
