#pragma once

#include <cstddef>
#include <cstdint>

#include <pinfeed/device.hpp>

namespace pinfeed::test {

/// Keeps `stream` busy for about that long.
void launch_spin(Stream stream, int milliseconds);
void launch_write_pattern(Stream stream, void* memory, std::size_t bytes, std::uint32_t seed);
/// Adds the number of words that differ to `*wrong`, which the GPU can reach.
void launch_check_pattern(Stream stream, const void* memory, std::size_t bytes, std::uint32_t seed,
                          unsigned* wrong);

/// Sums 1 to `count` with Thrust, in a vector of our memory and with our temporary storage.
std::int64_t sum_with_thrust(int count, Stream stream);

}  // namespace pinfeed::test
