#pragma once

#include <cstdint>
#include <span>
#include <string_view>

// Resume states rely on the values of both, so they must never change.

namespace pinfeed::detail {

/// Against accidents, not against forgery, and about as fast as memory is read.
std::uint64_t content_hash(std::string_view bytes, std::uint64_t seed) noexcept;

/// The reverse: bytes that follow from a seed. Their number is a multiple of 8.
void fill_randomly(std::span<std::byte> bytes, std::uint64_t seed) noexcept;

}  // namespace pinfeed::detail
