#pragma once

#include <string>
#include <string_view>

// In s3://BUCKET/KEY the key stands as it is. An http(s) URL is percent-encoded. Its query names
// the object, but for a signature or a token, which are secrets like its password. A parameter that
// is not known may be either, so it is neither shown nor stored.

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

/// For messages: a URL without its user, password and query. A local path stays as it is.
std::string public_path(std::string_view path);

/// The same for every URL in a message.
std::string without_secrets(std::string_view text);

/// A URL without what is known to be secret. A local path stays as it is.
std::string unsigned_url(std::string_view path);

/// The same, for an index or a pickle. Throws Error for a parameter that is not known.
std::string storable_url(std::string_view path);

/// While it lives, this thread's storable_url() keeps all of a URL, as a spawned worker needs.
struct SecretsKept {
  SecretsKept() noexcept;
  SecretsKept(const SecretsKept&) = delete;
  SecretsKept& operator=(const SecretsKept&) = delete;
  ~SecretsKept();
};

/// Tells objects apart, and outlasts a new signature. It may hold a secret, so keep only its hash.
std::string url_identity(std::string_view url);

/// Throws Error for a URL such as gs://BUCKET/KEY, and names the one that works.
void refuse_other_scheme(std::string_view path);

/// The URL of the file `name`, which is plain text, in a folder.
std::string url_below(std::string_view folder, std::string_view name);

/// The folder that `url` lies in, without a query.
std::string folder_of_url(std::string_view url);

/// Leaves letters, digits, "-._~" and the characters in `kept` as they are.
std::string percent_encoded(std::string_view text, std::string_view kept = "");
std::string percent_decoded(std::string_view text);

}  // namespace pinfeed::storage
