#include "remote/download.hpp"

#include <cstring>
#include <mutex>
#include <unordered_set>

#include <pinfeed/detail/gzip.hpp>
#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/detail/read_scope.hpp>
#include <pinfeed/detail/remote.hpp>
#include <pinfeed/detail/url_messages.hpp>

#include "cache/cached_object.hpp"
#include "process_local.hpp"
#include "remote/fetch.hpp"
#include "window/range_table.hpp"

namespace pinfeed::storage {
namespace {

void require_same(const Object& object, const Reply& reply) {
  std::string change;
  if (reply.kind == Reply::Kind::missing) {
    change = "the server now answers 404";
  } else if (reply.size_bytes != object.size_bytes && reply.size_bytes != kUnknownSize) {
    change = fmt::format("it had {} bytes, and has {}", object.size_bytes, reply.size_bytes);
  } else if (!may_be_same_version(object.version, reply.version)) {
    change = fmt::format("its version was {}, and is {}", object.version, reply.version);
  } else {
    return;
  }
  fail<RemoteError>("{} has changed since it was indexed: {}.\n  Scan the data again.", object.path,
                    change);
}

void count_cache_hit(std::uint64_t bytes) {
  if (bytes == 0) return;
  ++current_traffic().cache_hits;
  current_traffic().cache_hit_bytes += bytes;
}

/// Not HEAD, which a URL that is signed for GET would refuse.
Reply first_byte_of(const std::string& url, const std::string& unless_etag = {}) {
  return fetch({.url = url, .size_bytes = 1, .unless_etag = unless_etag, .is_first_look = true},
               [](const auto&... /*byte*/) {});
}

/// If-Modified-Since would also pass a file that an older one has replaced.
std::string etag_of(const Object& object) {
  return object.version.ends_with(" GMT") ? "" : object.version;
}

[[noreturn]] void refuse_unknown_size(const std::string& url) {
  fail<RemoteError>("cannot read {}: the server does not tell its size.\n  Serve it as a file.",
                    url);
}

std::string gunzipped(const std::string& url, std::string_view packed, std::uint64_t max_bytes) {
  GzipReader reader(url, packed);
  std::string bytes;
  for (std::string part(std::size_t{64} << 10, '\0'); !part.empty(); bytes += part) {
    try {
      part.resize(reader.read(part));
    } catch (const Error& error) {
      throw RemoteError(error.what());
    }
    check_file_size(bytes.size() + part.size(), max_bytes);
  }
  return bytes;
}

/// The objects that a server has vouched for.
class ConfirmedObjects {
 public:
  /// False if it was among them.
  bool add(const Object& object) {
    const std::lock_guard lock(mutex_);
    return identities_.insert(identity_of(object)).second;
  }
  void clear() {
    const std::lock_guard lock(mutex_);
    identities_.clear();
  }

 private:
  std::mutex mutex_;
  std::unordered_set<std::uint64_t> identities_;
};

void confirm(const Object& object) {
  if (!process_local<ConfirmedObjects>().add(object)) return;
  try {
    const Reply reply = first_byte_of(object.path, etag_of(object));
    if (reply.kind != Reply::Kind::unchanged) require_same(object, reply);
  } catch (...) {
    forget_confirmed_objects();
    throw;
  }
}

}  // namespace

void forget_confirmed_objects() { process_local<ConfirmedObjects>().clear(); }

void check_file_size(std::uint64_t size_bytes, std::uint64_t max_bytes) {
  if (size_bytes <= max_bytes) return;
  fail<SampleError>("the file has {} or more, and the limit is {}.\n  Raise {}.",
                    detail::format_bytes(size_bytes), detail::format_bytes(max_bytes),
                    detail::limit_option("max_file_bytes"));
}

std::optional<Object> find_remote(const std::string& url) {
  const Reply reply = first_byte_of(url);
  if (reply.kind == Reply::Kind::missing) return std::nullopt;
  if (reply.size_bytes == kUnknownSize) refuse_unknown_size(url);
  Object object{url, reply.size_bytes, reply.version};
  process_local<ConfirmedObjects>().add(object);
  return object;
}

void download(const Object& object, std::uint64_t offset, std::span<std::byte> destination) {
  if (destination.empty()) return;
  const auto receive = [&](const Reply& reply, std::uint64_t position, std::string_view bytes) {
    require_same(object, reply);
    std::memcpy(destination.data() + position, bytes.data(), bytes.size());
  };
  require_same(object, fetch({object.path, offset, destination.size()}, receive));
  process_local<ConfirmedObjects>().add(object);
}

void download_cached(const Object& object, std::uint64_t offset, std::span<std::byte> destination,
                     const BlockFilter& is_wanted) {
  const CachedObject cached(object);
  const auto start_of = [&](std::span<std::byte> part) {
    return offset + static_cast<std::uint64_t>(part.data() - destination.data());
  };
  std::size_t fetched_bytes = 0;
  for (std::span<std::byte> rest = destination; !rest.empty();) {
    const std::span<std::byte> gap = cached.load(start_of(rest), rest, is_wanted);
    if (gap.empty()) break;
    const DownloadTurn turn = cached.wait_for_turn(start_of(gap), gap.size());
    const std::span<std::byte> missing = cached.load(start_of(gap), gap, is_wanted);
    download(object, start_of(missing), missing);
    cached.store(start_of(missing), missing);
    fetched_bytes += missing.size();
    rest = destination.subspan(start_of(missing) - offset + missing.size());
  }
  if (fetched_bytes == 0) confirm(object);
  count_cache_hit(destination.size() - fetched_bytes);
}

std::string download_unknown(const Object& object, std::uint64_t max_bytes, IfUnsized if_unsized) {
  Object known = CachedObject::last_seen(object);
  std::string bytes(known.size_bytes <= max_bytes ? known.size_bytes : 0, '\0');
  const bool is_cached =
      !bytes.empty() &&
      CachedObject(known).load(0, std::as_writable_bytes(std::span(bytes))).empty();
  if (is_cached && etag_of(known).empty()) {
    const Reply now = first_byte_of(object.path);
    if (now.version == known.version && now.size_bytes == known.size_bytes) {
      count_cache_hit(bytes.size());
      return bytes;
    }
  }
  std::string fetched;
  const Reply reply = fetch(
      {.url = object.path, .unless_etag = is_cached ? etag_of(known) : "", .takes_gzip = true},
      [&](const Reply& head, std::uint64_t position, std::string_view part) {
        const bool is_told = head.size_bytes != kUnknownSize;
        check_file_size(is_told ? head.size_bytes : position + part.size(), max_bytes);
        if (is_told) fetched.reserve(head.size_bytes);
        fetched.replace(position, std::string::npos, part);
      });
  if (reply.kind == Reply::Kind::missing) {
    throw SampleError("the server answered 404: there is no such file.");
  }
  if (reply.kind == Reply::Kind::unchanged) {
    count_cache_hit(bytes.size());
    return bytes;
  }
  // It is not cached, since its version and size are those of the packed bytes.
  if (reply.is_gzipped) return gunzipped(object.path, fetched, max_bytes);
  if (reply.size_bytes != fetched.size()) {
    if (if_unsized == IfUnsized::refuse) refuse_unknown_size(object.path);
    return fetched;
  }
  known.size_bytes = fetched.size();
  known.version = reply.version;
  CachedObject(known).store(0, std::as_bytes(std::span(fetched)));
  return fetched;
}

}  // namespace pinfeed::storage
