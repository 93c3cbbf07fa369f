#include <algorithm>
#include <iterator>
#include <set>

#include <pinfeed/detail/read_scope.hpp>
#include <pinfeed/detail/remote.hpp>
#include <pinfeed/detail/url_messages.hpp>

#include "remote/fetch.hpp"
#include "remote/s3_page.hpp"

namespace pinfeed::storage {
namespace {

/// What the keys below an s3:// folder start with.
std::string key_prefix(const std::string& folder) {
  if (!is_s3_url(folder)) {
    fail(
        "cannot list {}: a web server does not tell what a folder holds.\n  Name shards with "
        "braces, as in train-{{000..146}}.tar, or use a list of URLs or a saved index.",
        folder);
  }
  return std::string(split_url(url_below(folder, "")).path.substr(1));
}

/// `query` holds the parameters that sort before "encoding-type".
S3Page fetch_page(const std::string& folder, const std::string& query, int most_keys) {
  constexpr std::uint64_t kLargestPageBytes = std::uint64_t{64} << 20;
  std::string xml;
  const Reply reply =
      fetch({.url = folder,
             .s3_query = fmt::format("{}encoding-type=url&list-type=2&max-keys={}&prefix={}", query,
                                     most_keys, percent_encoded(key_prefix(folder)))},
            [&](const Reply& /*reply*/, std::uint64_t position, std::string_view bytes) {
              if (position > kLargestPageBytes)
                fail<RemoteError>("the listing of {} has no end.", folder);
              xml.replace(position, std::string::npos, bytes);
            });
  return parse_s3_page(reply.kind == Reply::Kind::found ? xml : "", folder);
}

/// Passes on each page, until `goes_on` is false. Any page may be empty.
template <class Take>
void for_each_page(const std::string& folder, std::string_view query, int most_keys,
                   const Take& goes_on) {
  std::set<std::string> tokens;
  for (std::string resume;;) {
    const S3Page page = fetch_page(folder, fmt::format("{}{}", resume, query), most_keys);
    if (!goes_on(page) || page.next_token.empty()) return;
    if (!tokens.insert(page.next_token).second) {
      fail<RemoteError>("cannot list {}: the server repeats a page.", folder);
    }
    resume = fmt::format("continuation-token={}&", percent_encoded(page.next_token));
  }
}

std::vector<RemoteEntry> list_keys(const std::string& folder, std::string_view query) {
  const std::string prefix = key_prefix(folder);
  std::vector<RemoteEntry> entries;
  for_each_page(folder, query, 1000, [&](const S3Page& page) {
    for (RemoteEntry entry : page.entries) {
      if (!entry.name.starts_with(prefix) || entry.name == prefix) continue;
      entry.name.erase(0, prefix.size());
      entries.push_back(std::move(entry));
    }
    return true;
  });
  std::ranges::sort(entries, {}, &RemoteEntry::name);
  // A subfolder may be named on two pages.
  const auto is_same = [](const auto& one, const auto& next) { return one.name == next.name; };
  entries.erase(std::unique(entries.begin(), entries.end(), is_same), entries.end());
  return entries;
}

}  // namespace

std::vector<RemoteEntry> list_remote_folder(const std::string& folder) {
  return list_keys(folder, "delimiter=%2F&");
}

// Pages come one after the other, so the subfolders are listed side by side.
std::vector<RemoteEntry> list_remote_tree(const std::string& folder) {
  const std::vector<RemoteEntry> top = list_remote_folder(folder);
  std::vector<std::vector<RemoteEntry>> below(top.size());
  for_each_over_network(top.size(), [&](std::size_t i) {
    if (top[i].name.ends_with('/')) below[i] = list_keys(url_below(folder, top[i].name), "");
    for (RemoteEntry& entry : below[i]) entry.name.insert(0, top[i].name);
  });
  std::vector<RemoteEntry> all;
  for (std::size_t i = 0; i < top.size(); ++i) {
    all.push_back(top[i]);
    std::ranges::move(below[i], std::back_inserter(all));
    below[i] = std::vector<RemoteEntry>();
  }
  std::ranges::sort(all, {}, &RemoteEntry::name);
  return all;
}

bool is_remote_folder(const std::string& url) {
  bool is_empty = true;
  if (is_s3_url(url)) {
    for_each_page(url, "", 1, [&](const S3Page& page) { return is_empty = page.entries.empty(); });
  }
  return !is_empty;
}

}  // namespace pinfeed::storage
