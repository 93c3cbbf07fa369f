#include "remote/http_rules.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include <pinfeed/detail/parse.hpp>

namespace pinfeed::storage {
namespace {

/// Takes the text before `separator` off `text`, and the separator too.
std::string_view take_field(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), field.size() + 1));
  return detail::trimmed(field);
}

}  // namespace

ContentRange parse_content_range(std::string_view text) {
  const auto number = [](std::string_view digits) {
    return detail::parse_number<std::uint64_t>(digits).value_or(kUnknownSize);
  };
  if (detail::ascii_lower(take_field(text, ' ')) != "bytes") return {};
  std::string_view range = take_field(text, '/');
  return {number(take_field(range, '-')), number(range), number(text)};
}

Coding coding_of(std::string_view header, std::string_view path) {
  // Uploaders leave these words there, and mean no coding.
  static constexpr std::array kNone{"",     "identity", "aws-chunked", "binary",
                                    "none", "utf-8",    "utf8"};
  bool is_gzip = false;
  while (!header.empty()) {
    const std::string one = detail::ascii_lower(take_field(header, ','));
    if (std::ranges::find(kNone, one) != kNone.end()) continue;
    if (is_gzip || (one != "gzip" && one != "x-gzip")) return Coding::other;
    is_gzip = true;
  }
  // Servers say this of a gzip file that they send as it is.
  return is_gzip && !path.ends_with(".gz") && !path.ends_with(".tgz") ? Coding::gzip : Coding::none;
}

double asked_pause_seconds(const HttpResponse& response) {
  double seconds = std::max(response.retry_after_seconds, 0.0);
  if (response.status != 429) return seconds;
  const auto wait_for = [&](std::string_view digits) {
    seconds = std::max<double>(seconds, detail::parse_number<unsigned>(digits).value_or(0));
  };
  wait_for(response.header("ratelimit-reset"));
  // "NAME";r=REMAINING;t=SECONDS for each quota. An earlier draft has reset=SECONDS.
  const std::string header = response.header("ratelimit");
  for (std::string_view quotas = header; !quotas.empty();) {
    std::string_view reset;
    bool is_used_up = true;
    for (std::string_view quota = take_field(quotas, ','); !quota.empty();) {
      std::string_view value = take_field(quota, ';');
      const std::string_view key = take_field(value, '=');
      if (key == "r") is_used_up = value == "0";
      if (key == "t" || key == "reset") reset = value;
    }
    if (is_used_up) wait_for(reset);
  }
  return seconds;
}

std::string s3_error_field(std::string_view body, std::string_view name) {
  const std::size_t start = body.find(fmt::format("<{}>", name));
  if (start == std::string_view::npos) return {};
  body.remove_prefix(start + name.size() + 2);
  return std::string(take_field(body, '<').substr(0, 64));
}

bool is_worth_retrying(int status, std::string_view s3_code) {
  // AWS's tools retry these whatever the status.
  const bool is_passing =
      s3_code.find("Throttl") != std::string_view::npos || s3_code.ends_with("LimitExceeded") ||
      s3_code.ends_with("ExceededException") || s3_code.starts_with("RequestTimeout") ||
      s3_code == "SlowDown" || s3_code == "TooManyRequestsException" ||
      s3_code == "PriorRequestNotComplete" || s3_code == "TransactionInProgressException";
  return is_passing || status == 408 || status == 429 || status >= 500;
}

}  // namespace pinfeed::storage
