#include "remote/redirects.hpp"

#include <mutex>
#include <unordered_map>

#include <pinfeed/detail/parse.hpp>
#include <pinfeed/detail/url.hpp>

#include "process_local.hpp"

namespace pinfeed::storage {
namespace {

/// A signed URL takes about 1 KB.
constexpr std::size_t kMostKnownRedirects = 100'000;

struct KnownRedirects {
  std::mutex mutex;
  std::unordered_map<std::string, std::string> ends;
};

}  // namespace

std::string origin_of(std::string_view url) {
  const UrlParts parts = split_url(url);
  std::string origin = detail::ascii_lower(std::string(parts.scheme).append(parts.host));
  if (origin.ends_with(origin.starts_with("https:") ? ":443" : ":80")) {
    origin.resize(origin.rfind(':'));
  }
  return origin;
}

bool is_same_server(std::string_view from, std::string_view to) {
  std::string origin = origin_of(from);
  if (origin.starts_with("http:") && to.starts_with("https:")) origin.insert(4, "s");
  return origin == origin_of(to);
}

std::string last_redirect(const std::string& url) {
  auto& known = process_local<KnownRedirects>();
  const std::lock_guard lock(known.mutex);
  const auto found = known.ends.find(url);
  return found == known.ends.end() ? "" : found->second;
}

void note_redirect(const std::string& url, const std::string& end) {
  auto& known = process_local<KnownRedirects>();
  const std::lock_guard lock(known.mutex);
  if (known.ends.size() >= kMostKnownRedirects) known.ends.clear();
  known.ends.erase(url);
  if (end != url) known.ends.emplace(url, end);
}

}  // namespace pinfeed::storage
