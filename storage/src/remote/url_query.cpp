// Tells the parameters that name an object from the secret ones.

#include <algorithm>
#include <utility>
#include <vector>

#include <pinfeed/detail/parse.hpp>
#include <pinfeed/detail/url_messages.hpp>

namespace pinfeed::storage {
namespace {

/// Each kind is kept in fewer places than the one before.
enum class ParameterKind { name, unknown, token, signature };

struct Parameter {
  std::string_view text;
  std::string name;
  ParameterKind kind = ParameterKind::unknown;
};

constexpr std::string_view kNames = " versionid generation snapshot alt download raw dl revision ";
constexpr std::string_view kTokens = " token access_token auth_token api_key apikey password ";
/// Of S3, CloudFront, Google Cloud Storage and Azure.
constexpr std::string_view kSignatures = " signature x-amz-signature x-goog-signature sig ";
/// Without a signature beside it, a word such as "st" may mean anything.
constexpr std::string_view kPartsOfSignatures =
    " x-amz-algorithm x-amz-credential x-amz-date x-amz-expires x-amz-signedheaders "
    "x-amz-security-token x-amz-content-sha256 x-amz-checksum-mode x-id awsaccesskeyid expires "
    "policy key-pair-id response-content-disposition response-content-type x-goog-algorithm "
    "x-goog-credential x-goog-date x-goog-expires x-goog-signedheaders googleaccessid sv ss srt sr "
    "sp st se si sip spr sdd ses skoid sktid skt ske sks skv saoid suoid scid rscd rsct ";

thread_local int keepers_of_secrets = 0;

bool is_among(std::string_view words, const Parameter& parameter) {
  return parameter.name.find(' ') == std::string::npos &&
         words.find(' ' + parameter.name + ' ') != std::string_view::npos;
}

std::vector<Parameter> parameters_of(std::string_view query) {
  std::vector<Parameter> all;
  while (!query.empty()) {
    const std::string_view text = query.substr(1, query.find('&', 1) - 1);
    query.remove_prefix(text.size() + 1);
    if (!text.empty()) all.push_back({text, detail::ascii_lower(text.substr(0, text.find('=')))});
  }
  const bool is_signed =
      std::ranges::any_of(all, [](const Parameter& one) { return is_among(kSignatures, one); });
  for (Parameter& one : all) {
    // Some servers also end a parameter at a semicolon, so a secret may follow one.
    if (is_among(kNames, one) && one.text.find(';') == std::string_view::npos) {
      one.kind = ParameterKind::name;
    } else if (is_among(kTokens, one)) {
      one.kind = ParameterKind::token;
    } else if (is_signed && (is_among(kSignatures, one) || is_among(kPartsOfSignatures, one))) {
      one.kind = ParameterKind::signature;
    }
  }
  return all;
}

std::string with_parameters(std::string_view path, ParameterKind last_kept) {
  std::string url = public_path(path);
  if (!is_url(path)) return url;
  char separator = '?';
  for (const Parameter& one : parameters_of(split_url(path).query)) {
    if (one.kind <= last_kept) url.append(1, std::exchange(separator, '&')).append(one.text);
  }
  return url;
}

}  // namespace

std::string unsigned_url(std::string_view path) {
  return with_parameters(path, ParameterKind::unknown);
}

SecretsKept::SecretsKept() noexcept { ++keepers_of_secrets; }
SecretsKept::~SecretsKept() { --keepers_of_secrets; }

std::string storable_url(std::string_view path) {
  if (keepers_of_secrets > 0 || path.find("://") == std::string_view::npos)
    return std::string(path);
  std::string url = with_parameters(path, ParameterKind::name);
  // Braces may hold several URLs.
  const std::string_view later = std::string_view(url).substr(split_url(url).scheme.size());
  if (url != unsigned_url(path) || without_secrets(later) != later) {
    fail(
        "cannot store {} in an index or a pickle: a part of the URL may be a secret, or may name "
        "the object.\n  Open the URL itself in each process. If the part is only a secret, index "
        "a copy of the data, and give the URL as root.",
        path);
  }
  return url;
}

// A token may also choose the object, as in a link for one download.
std::string url_identity(std::string_view url) {
  return with_parameters(url, ParameterKind::token);
}

}  // namespace pinfeed::storage
