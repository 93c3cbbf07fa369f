#include "tar/patterns.hpp"

#include <fnmatch.h>
#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>

#include <pinfeed/detail/parse.hpp>
#include <pinfeed/detail/remote.hpp>

#include "index/names.hpp"
#include "messages.hpp"

namespace pinfeed::sources {
namespace {

constexpr std::size_t kMostShards = 1'000'000;
constexpr int kMostBraces = 64;
constexpr std::size_t kMostNameBytes = std::size_t{256} << 20;

void check_shard_count(std::size_t count, std::string_view pattern) {
  if (count > kMostShards) {
    fail("the pattern {} stands for more than {} shards.", excerpt(pattern), kMostShards);
  }
}

/// The numbers of "08..10", or none if `inside` is no range.
std::vector<std::string> range_choices(std::string_view inside) {
  const std::size_t dots = inside.find("..");
  if (dots == std::string_view::npos) return {};
  const std::string_view from = inside.substr(0, dots);
  const std::string_view to = inside.substr(dots + 2);
  const std::optional<std::size_t> first = detail::parse_number<std::uint32_t>(from);
  const std::optional<std::size_t> last = detail::parse_number<std::uint32_t>(to);
  if (!first || !last) return {};
  const auto is_padded = [](std::string_view text) { return text.size() > 1 && text[0] == '0'; };
  const std::size_t width = is_padded(from) || is_padded(to) ? std::max(from.size(), to.size()) : 1;
  const std::size_t count = std::max(*first, *last) - std::min(*first, *last) + 1;
  check_shard_count(count, inside);
  std::vector<std::string> choices;
  choices.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    choices.push_back(fmt::format("{:0{}}", *first <= *last ? *first + i : *first - i, width));
  }
  return choices;
}

struct BraceGroup {
  std::size_t open = 0;
  std::size_t close = 0;
  /// Empty if the braces are plain characters.
  std::vector<std::string> choices{};
};

BraceGroup group_at(std::string_view text, std::size_t open) {
  BraceGroup group{open, open};
  std::size_t start = open + 1;
  for (int depth = 0; group.close < text.size(); ++group.close) {
    const char c = text[group.close];
    depth += c == '{' ? 1 : c == '}' ? -1 : 0;
    const std::string_view part = text.substr(start, group.close - start);
    if (depth == 0 && group.choices.empty()) return {open, group.close, range_choices(part)};
    if (depth == 0 || (depth == 1 && c == ',')) {
      group.choices.emplace_back(part);
      start = group.close + 1;
    }
    if (depth == 0) return group;
  }
  return {};
}

BraceGroup first_group(std::string_view text) {
  for (auto open = text.find('{'); open != std::string_view::npos;
       open = text.find('{', open + 1)) {
    if (BraceGroup group = group_at(text, open); !group.choices.empty()) return group;
  }
  return {};
}

std::vector<std::string> wildcard_matches(const std::string& pattern) {
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  if (glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found) != 0) {
    fail("no file matches {}.", pattern);
  }
  return {found.gl_pathv, found.gl_pathv + found.gl_pathc};
}

bool is_shard_name(std::string_view name) {
  const std::string lower = ascii_lower(name);
  return !is_ignored_name(lower) &&
         (lower.ends_with(".tar") || lower.ends_with(".tar.gz") || lower.ends_with(".tgz"));
}

std::vector<std::string> shards_in_folder(const std::string& folder) {
  std::vector<std::string> shards;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (is_shard_name(entry.path().filename().native())) shards.push_back(entry.path());
  }
  if (error) fail("cannot read the folder {}: {}.", folder, error.message());
  if (shards.empty()) fail("there is no .tar, .tar.gz or .tgz file in {}.", folder);
  return shards;
}

/// The shards that a URL without braces stands for.
std::vector<std::string> remote_shards(const std::string& url) {
  const std::string_view path = storage::split_url(url).path;
  const std::size_t wildcard = path.find_first_of(storage::is_s3_url(url) ? "*?[" : "*");
  std::vector<std::string> shards;
  if (wildcard != std::string_view::npos) {
    const std::size_t start = path.rfind('/', wildcard) + 1;
    const std::string folder = url.substr(0, static_cast<std::size_t>(&path[start] - url.data()));
    const std::string rest(path.substr(start));
    const bool is_deep = rest.find('/') != std::string::npos;
    for (const auto& entry :
         is_deep ? storage::list_remote_tree(folder) : storage::list_remote_folder(folder)) {
      if (entry.name == rest) return {url};
      if (fnmatch(rest.c_str(), entry.name.c_str(), FNM_PATHNAME | FNM_PERIOD) == 0 &&
          !entry.name.ends_with('/')) {
        shards.push_back(folder + entry.name);
      }
    }
    if (shards.empty()) fail("no file matches {}.", url);
  } else if (!is_shard_name(path) && (path.ends_with('/') || storage::is_remote_folder(url))) {
    for (const auto& entry : storage::list_remote_folder(url)) {
      if (is_shard_name(entry.name)) shards.push_back(path_below(url, entry.name));
    }
    if (shards.empty()) fail("there is no .tar, .tar.gz or .tgz file in {}.", url);
  } else {
    shards.push_back(url);
  }
  return shards;
}

}  // namespace

void expand_braces(std::string_view pattern, const std::function<void(const std::string&)>& take) {
  if (std::ranges::count(pattern, '{') > kMostBraces) {
    fail("the pattern {} has more than the limit of {} braces.", excerpt(pattern), kMostBraces);
  }
  std::size_t count = 0;
  std::size_t bytes = 0;
  const std::function<void(const std::string&)> expand = [&](const std::string& text) {
    bytes += text.size();
    if (bytes > kMostNameBytes) {
      fail("the pattern {} stands for more than {} of names.", excerpt(pattern),
           detail::format_bytes(kMostNameBytes));
    }
    const BraceGroup group = first_group(text);
    for (const std::string& choice : group.choices) {
      expand(text.substr(0, group.open).append(choice).append(text, group.close + 1));
    }
    if (!group.choices.empty()) return;
    check_shard_count(++count, pattern);
    take(text);
  };
  expand(std::string(pattern));
}

std::vector<std::string> find_shards(const std::string& pattern) {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(pattern, ignored)) return {pattern};
  storage::refuse_other_scheme(pattern);
  if (pattern.starts_with("pipe:")) {
    fail("a shard cannot come from a pipe: command.\n  Give its URL, or download it.");
  }
  std::vector<std::string> shards;
  expand_braces(pattern, [&](const std::string& path) {
    std::vector<std::string> found{path};
    if (is_url(path)) {
      found = remote_shards(path);
    } else if (std::filesystem::is_directory(path, ignored)) {
      found = shards_in_folder(path);
    } else if (std::error_code error;
               !std::filesystem::exists(std::filesystem::status(path, error))) {
      if (path.find_first_of("*?[") == std::string::npos)
        fail("cannot open {}: {}.", path, error.message());
      found = wildcard_matches(path);
    }
    // In byte order, since glob's own follows the locale.
    std::ranges::sort(found);
    shards.insert(shards.end(), found.begin(), found.end());
  });
  return shards;
}

}  // namespace pinfeed::sources
