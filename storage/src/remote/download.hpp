#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include <pinfeed/detail/object.hpp>

#include "cache/cached_object.hpp"

// The layer below the window: bytes from the disk cache or the server.

namespace pinfeed::storage {

/// Before cached bytes of an object are first used, the server is asked whether it is unchanged.
/// After this call it is asked again.
void forget_confirmed_objects();

/// Past the cache.
void download(const Object& object, std::uint64_t offset, std::span<std::byte> destination);

/// The range starts on a cache block, and ends on one or with the object.
void download_cached(const Object& object, std::uint64_t offset, std::span<std::byte> destination,
                     const BlockFilter& is_wanted = {});

/// For a body that only the connection's end closes, so that a cut one looks whole.
enum class IfUnsized { accept, refuse };

/// For an object of unknown size, which may be sent gzipped. Throws as read_whole_remote() does.
std::string download_unknown(const Object& object, std::uint64_t max_bytes,
                             IfUnsized if_unsized = IfUnsized::accept);

}  // namespace pinfeed::storage
