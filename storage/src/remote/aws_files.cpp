#include "remote/aws_files.hpp"

#include <ctime>
#include <nlohmann/json.hpp>
#include <set>

#include <pinfeed/detail/parse.hpp>
#include <pinfeed/detail/url_messages.hpp>
#include <pinfeed/remote_error.hpp>

namespace pinfeed::storage {
namespace {

constexpr std::size_t kLongestKey = 256;

/// "2030-01-02T03:04:05Z", perhaps with a fraction of a second or another zone.
std::optional<std::chrono::sys_seconds> parse_expiry(const std::string& text) {
  std::tm time{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &time);
  if (rest == nullptr) return std::nullopt;
  strptime(rest + std::strspn(rest, ".0123456789"), "%z", &time);
  const std::chrono::seconds zone(time.tm_gmtoff);
  return std::chrono::sys_seconds(std::chrono::seconds(timegm(&time))) - zone;
}

/// No key, region or URL holds a space or a quote, so those came from typing or pasting it.
std::string_view bare_value(std::string_view value) {
  constexpr std::string_view kNoBreakSpace = "\u00a0";
  while (value.starts_with(kNoBreakSpace)) value.remove_prefix(kNoBreakSpace.size());
  for (const std::string_view end : {kNoBreakSpace, {" #"}, {" ;"}}) {
    value = detail::trimmed(value.substr(0, value.find(end)));
  }
  const bool is_quoted = value.size() > 1 && value.front() == value.back() &&
                         (value.front() == '"' || value.front() == '\'');
  return is_quoted ? value.substr(1, value.size() - 2) : value;
}

/// A config file has [default] and [profile NAME], and a credentials file [NAME].
std::string full_title(std::string_view title, AwsFileKind kind) {
  if (kind == AwsFileKind::credentials || title == "default") {
    return fmt::format("profile {}", title);
  }
  const std::string_view word = title.substr(0, title.find_first_of(" \t"));
  return fmt::format("{} {}", word, bare_value(title.substr(word.size())));
}

}  // namespace

AwsSections parse_aws_file(std::string_view text, AwsFileKind kind, std::string_view path) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  AwsSections sections;
  std::set<std::string_view> titles;
  AwsSettings* section = nullptr;
  // Lines that are indented further than this key belong to it.
  std::string outer_key;
  std::size_t outer_indent = std::string_view::npos;
  for (std::size_t number = 1; !text.empty(); ++number) {
    // The line itself may hold a secret.
    const auto require = [&](bool is_sound, const char* problem) {
      if (!is_sound)
        fail<RemoteError>("{}, line {}: {}.\n  Correct the file.", path, number, problem);
    };
    const std::size_t indent = text.find_first_not_of(" \t");
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view line = detail::trimmed(text.substr(0, end));
    text.remove_prefix(std::min(text.size(), end + (text.substr(end, 2) == "\r\n" ? 2 : 1)));
    require(line.find('\0') == std::string_view::npos, "the file is not saved as UTF-8");
    if (line.empty() || line[0] == '#' || line[0] == ';') continue;

    if (const std::size_t close = line.find(']'); line[0] == '[' && close != line.npos) {
      const std::string_view title = detail::trimmed(line.substr(1, close - 1));
      require(titles.insert(title).second, "this section is there twice");
      section = &(sections[full_title(title, kind)] = {});
      outer_indent = std::string_view::npos;
      continue;
    }
    require(section != nullptr, "this stands before the first [section]");
    const std::size_t equals = line.find_first_of("=:");
    // A value may go on in the next line, but a key or token that does was broken by pasting it.
    const bool goes_on = indent > outer_indent && equals == line.npos &&
                         !outer_key.starts_with("aws_") && !(*section)[outer_key].empty();
    if (goes_on || (indent > outer_indent && outer_key == "credential_process")) {
      (*section)[outer_key].append(" ").append(line);
      continue;
    }
    require(equals <= kLongestKey, "this is no [section], and no KEY = VALUE");
    std::string key = detail::ascii_lower(detail::trimmed(line.substr(0, equals)));
    if (const std::size_t space = key.find("\u00a0"); space != key.npos) key.resize(space);
    if (indent > outer_indent && (*section)[outer_key].empty()) {
      section->erase(key.insert(0, outer_key + '.'));  // Of nested keys, the last counts.
    } else {
      outer_key = key;
      outer_indent = indent;
    }
    const std::string_view value = detail::trimmed(line.substr(equals + 1));
    require(section->emplace(key, key == "credential_process" ? value : bare_value(value)).second,
            "this key is in its section twice");
  }
  // [DEFAULT], in capitals, is no profile. It fills in all the others.
  if (const auto shared = sections.extract(full_title("DEFAULT", kind))) {
    for (auto& [title, settings] : sections) {
      settings.insert(shared.mapped().begin(), shared.mapped().end());
    }
  }
  return sections;
}

std::optional<AwsKeys> parse_process_keys(std::string_view text) {
  const auto json = nlohmann::json::parse(text, nullptr, false);
  const auto field = [&](const char* name) {
    return json.contains(name) && json[name].is_string() ? json[name].get<std::string>() : "";
  };
  const std::string expiry = field("Expiration");
  AwsKeys keys{field("AccessKeyId"), field("SecretAccessKey"), field("SessionToken"),
               parse_expiry(expiry)};
  if (keys.key_id.empty() || keys.secret_key.empty() || (!expiry.empty() && !keys.expiry)) {
    return std::nullopt;
  }
  return keys;
}

}  // namespace pinfeed::storage
