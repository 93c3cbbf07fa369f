#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace pinfeed::storage {

struct HttpRequest {
  std::string url{};
  std::vector<std::string> headers{};
  /// With a key, the request is signed for S3.
  std::string region{};
  std::string key_id{};
  std::string secret_key{};
  /// In an S3 key, "../" is text.
  bool keeps_dots = false;
  /// Empty trusts the system's certificates.
  std::string certificates{};
  /// More of them, under the names that `openssl rehash` gives.
  std::string certificate_folder{};
  /// The longest time in which nothing arrives.
  int timeout_seconds = 0;
};

struct HttpResponse {
  int status = 0;
  /// By their names in lower case. Lines of one name are joined with commas.
  std::map<std::string, std::string> headers{};
  /// The absolute URL that a redirect leads to.
  std::string redirect{};
  /// What Retry-After asks for, in either of its forms.
  double retry_after_seconds = 0;
  /// Why the exchange broke off, if it did.
  std::string failure{};
  /// What to do about a failure that another try would not mend. Empty for other failures.
  std::string remedy{};

  std::string header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string() : found->second;
  }
};

/// Takes the next bytes of the body, and returns false to hear no more. It may throw. No process
/// forks while it runs, so it must not wait.
using BodyReceiver = std::function<bool(const HttpResponse&, std::string_view)>;

/// Throws Error in a build without libcurl.
void require_http(std::string_view url);

/// One GET over this thread's own connections, with no retry and no redirect.
HttpResponse http_get(const HttpRequest& request, const BodyReceiver& receive);

}  // namespace pinfeed::storage
