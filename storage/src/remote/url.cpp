#include <pinfeed/detail/url.hpp>

#include <fmt/core.h>

#include <algorithm>

#include <pinfeed/detail/parse.hpp>
#include <pinfeed/detail/url_messages.hpp>

namespace pinfeed::storage {
namespace {

/// No server takes more. It bounds the search in a line of many URLs.
constexpr std::size_t kLongestUrlBytes = 65536;

/// Takes the start of `text` off it, up to `end` or to its own end.
std::string_view take_until(std::string_view& text, std::size_t end) noexcept {
  const std::string_view start = text.substr(0, end);
  text.remove_prefix(start.size());
  return start;
}

/// With "://", or empty.
std::string_view scheme_of(std::string_view url) noexcept {
  const auto is_in_scheme = [](char c) {
    const char lower = detail::ascii_lower(c);
    return (lower >= 'a' && lower <= 'z') || (c >= '0' && c <= '9');
  };
  const auto size =
      static_cast<std::size_t>(std::ranges::find_if_not(url, is_in_scheme) - url.begin());
  return url.substr(0, size > 0 && url.substr(size).starts_with("://") ? size + 3 : 0);
}

/// Whether this is "USER:PASS" of a password that goes on after a "/", "?" or "#".
bool is_cut_user(std::string_view host, bool is_s3) noexcept {
  const std::size_t colon = host.find(':');
  if (colon == std::string_view::npos || host.starts_with('[')) return false;
  // Ceph has TENANT:BUCKET, but a key's ID has capitals.
  if (is_s3) return host.find_first_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ") < colon;
  return colon + 1 == host.size() ||
         host.find_first_not_of("0123456789{},.", colon + 1) < host.size();
}

std::size_t length_of_user(std::string_view rest, bool is_s3) noexcept {
  for (std::size_t length = 0;;) {
    const std::size_t end = std::min(rest.find_first_of(is_s3 ? "/" : "/?#", length), rest.size());
    length = rest.substr(0, end).rfind('@') + 1;
    if (!is_cut_user(rest.substr(length, end - length), is_s3)) return length;
    const std::size_t next = rest.find_first_of("@ ", length);
    if (next == std::string_view::npos || rest[next] == ' ') return length;
    length = next + 1;
  }
}

}  // namespace

UrlParts split_url(std::string_view url) noexcept {
  const bool is_s3 = is_s3_url(url);
  UrlParts parts;
  parts.scheme = take_until(url, scheme_of(url).size());
  parts.user = take_until(url, length_of_user(url, is_s3));
  if (!is_s3) url = url.substr(0, url.find('#'));
  parts.host = take_until(url, url.find_first_of(is_s3 ? "/" : "/?"));
  parts.path = take_until(url, is_s3 ? url.size() : url.find('?'));
  parts.query = url;
  return parts;
}

std::string public_path(std::string_view path) {
  if (scheme_of(path).empty()) return std::string(path);
  const UrlParts parts = split_url(path);
  return fmt::format("{}{}{}", parts.scheme, parts.host, parts.path);
}

std::string without_secrets(std::string_view text) {
  std::string result;
  for (std::size_t mark = 0; (mark = text.find("://")) != std::string_view::npos;) {
    const auto start = text.find_last_not_of("abcdefghijklmnopqrstuvwxyzHTPS3", mark - 1) + 1;
    result += take_until(text, mark == 0 ? 0 : start);
    const std::string_view near = text.substr(0, kLongestUrlBytes);
    const UrlParts parts = split_url(near.substr(0, near.find('\n')));
    result += take_until(text, std::max<std::size_t>(parts.scheme.size(), 1));
    if (parts.scheme.empty()) continue;
    // A host holds no space, so an "@" or a "?" after one belongs to the sentence around the URL.
    if (parts.user.find(' ') != std::string_view::npos) continue;
    text.remove_prefix(parts.user.size());
    if (parts.query.empty() || parts.host.find(' ') != std::string_view::npos ||
        parts.path.find("://") != std::string_view::npos) {
      continue;
    }
    result += take_until(text, parts.host.size() + parts.path.size());
    const std::string_view query = text.substr(0, text.find_first_of(" \n\""));
    text.remove_prefix(query.find_last_not_of(".,:)") + 1);
  }
  return result += text;
}

void refuse_other_scheme(std::string_view path) {
  if (is_url(path)) return;
  if (path.starts_with("http:/") || path.starts_with("https:/") || path.starts_with("s3:/")) {
    fail(
        "the URL {} was given with one slash after its colon.\n  Give it as text: a path drops "
        "one.",
        std::string(path).insert(path.find('/'), "/"));
  }
  if (scheme_of(path).empty()) return;
  const UrlParts parts = split_url(path);
  const std::string scheme = detail::ascii_lower(parts.scheme);
  const std::string rest = fmt::format("{}{}", parts.host, parts.path);
  std::string remedy = "Download the data, or mount its store.";
  if (is_url(scheme)) {
    remedy = fmt::format("Use {}{}.", scheme, rest);
  } else if (scheme == "s3a://" || scheme == "s3n://") {
    remedy = fmt::format("Use s3://{}.", rest);
  } else if (scheme == "file://") {
    remedy = fmt::format("Use the path {}.", percent_decoded(parts.path));
  } else if (scheme == "gs://" || scheme == "gcs://") {
    remedy = fmt::format(
        "Use https://storage.googleapis.com/{0} if it is public. Otherwise use s3://{0}, with HMAC "
        "keys and AWS_ENDPOINT_URL=https://storage.googleapis.com.",
        rest);
  } else if (scheme == "az://" || scheme == "abfs://") {
    remedy = fmt::format(
        "Use https://ACCOUNT.blob.core.windows.net/{}, with a SAS token as its query.", rest);
  } else if (scheme == "hf://") {
    // [datasets/]OWNER/NAME[@REVISION]/FILE
    std::string_view file = rest;
    const std::size_t owner = file.starts_with("datasets/") ? 9 : 0;
    std::string_view revision = take_until(file, file.find('/', file.find('/', owner) + 1));
    const std::string_view repository = take_until(revision, revision.find('@'));
    remedy = fmt::format("Use https://huggingface.co/{}/resolve/{}{}.", repository,
                         revision.empty() ? "main" : revision.substr(1), file);
  }
  fail("{} is not a local path, nor an http(s):// or s3:// URL: pinfeed does not read {}.\n  {}",
       path, parts.scheme, remedy);
}

std::string url_below(std::string_view folder, std::string_view name) {
  const UrlParts parts = split_url(folder);
  return fmt::format("{}{}{}{}{}{}{}", parts.scheme, parts.user, parts.host, parts.path,
                     parts.path.ends_with('/') ? "" : "/",
                     is_s3_url(folder) ? std::string(name) : percent_encoded(name, "/"),
                     parts.query);
}

std::string folder_of_url(std::string_view url) {
  const UrlParts parts = split_url(url);
  return fmt::format("{}{}{}{}", parts.scheme, parts.user, parts.host,
                     parts.path.substr(0, parts.path.rfind('/')));
}

std::string percent_encoded(std::string_view text, std::string_view kept) {
  std::string result;
  for (const char c : text) {
    const char lower = detail::ascii_lower(c);
    if ((lower >= 'a' && lower <= 'z') || (c >= '0' && c <= '9') ||
        std::string_view("-._~").find(c) != std::string_view::npos ||
        kept.find(c) != std::string_view::npos) {
      result += c;
    } else {
      result += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return result;
}

std::string percent_decoded(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto byte = text.size() >= 3 && text[0] == '%'
                          ? detail::parse_number<unsigned char>(text.substr(1, 2), 16)
                          : std::nullopt;
    result += byte ? static_cast<char>(*byte) : text[0];
    text.remove_prefix(byte ? 3 : 1);
  }
  return result;
}

}  // namespace pinfeed::storage
