#include <pinfeed/detail/url.hpp>

#include <fmt/core.h>

#include <algorithm>

#include <pinfeed/detail/parse.hpp>

namespace pinfeed::storage {
namespace {

/// Takes the start of `text` off it, up to `end` or to its own end.
std::string_view take_until(std::string_view& text, std::size_t end) noexcept {
  const std::string_view start = text.substr(0, end);
  text.remove_prefix(start.size());
  return start;
}

}  // namespace

UrlParts split_url(std::string_view url) noexcept {
  const bool is_s3 = is_s3_url(url);
  UrlParts parts;
  parts.scheme = take_until(url, is_url(url) ? url.find("://") + 3 : 0);
  if (!is_s3) url = url.substr(0, url.find('#'));
  parts.host = take_until(url, url.find_first_of(is_s3 ? "/" : "/?"));
  parts.user = take_until(parts.host, parts.host.rfind('@') + 1);
  parts.path = take_until(url, is_s3 ? url.size() : url.find('?'));
  parts.query = url;
  return parts;
}

std::string public_path(std::string_view path) {
  if (!is_url(path)) return std::string(path);
  const UrlParts parts = split_url(path);
  return fmt::format("{}{}{}", parts.scheme, parts.host, parts.path);
}

std::string without_secrets(std::string_view text) {
  std::string result;
  while (text.find("://") != std::string_view::npos) {
    if (!is_url(text)) {
      result += take_until(text, 1);
      continue;
    }
    const std::string_view line = text.substr(0, text.find('\n'));
    const UrlParts parts = split_url(line);
    result += take_until(text, parts.scheme.size());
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
