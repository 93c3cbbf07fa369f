#include <algorithm>
#include <cstring>

#include <pinfeed/detail/read_scope.hpp>
#include <pinfeed/detail/remote.hpp>

#include "cache/cached_object.hpp"
#include "remote/download.hpp"
#include "window/range_table.hpp"

namespace pinfeed::storage {
namespace {

bool take_from_window(const Object& object, std::uint64_t offset, std::uint64_t size_bytes,
                      const std::function<void(std::string_view)>& take) {
  ReadScope* scope = ReadScope::current();
  return scope != nullptr && scope->table != nullptr &&
         scope->table->read(*scope, object, offset, size_bytes, take);
}

}  // namespace

void read_remote(const Object& object, std::uint64_t offset, std::span<std::byte> destination) {
  const auto take = [&](std::string_view bytes) {
    std::memcpy(destination.data(), bytes.data(), destination.size());
  };
  if (destination.empty() || take_from_window(object, offset, destination.size(), take)) return;
  const WaitClock clock;
  const auto [first, end] = whole_blocks(object, offset, offset + destination.size());
  if (end - first == destination.size()) {
    download_cached(object, offset, destination);
    return;
  }
  std::string blocks(end - first, '\0');
  download_cached(object, first, std::as_writable_bytes(std::span(blocks)));
  take(std::string_view(blocks).substr(offset - first));
}

std::string read_whole_remote(const Object& object, std::uint64_t max_bytes) {
  std::string bytes;
  if (object.size_bytes != kUnknownSize) {
    check_file_size(object.size_bytes, max_bytes);
    bytes.resize(object.size_bytes);
    read_remote(object, 0, std::as_writable_bytes(std::span(bytes)));
  } else if (!take_from_window(object, 0, max_bytes, [&](std::string_view all) { bytes = all; })) {
    const WaitClock clock;
    bytes = download_unknown(object, max_bytes);
  }
  return bytes;
}

}  // namespace pinfeed::storage
