#include <pinfeed/detail/content_hash.hpp>

#include <array>
#include <cstring>

#include <pinfeed/detail/fingerprint.hpp>

namespace pinfeed::detail {

std::uint64_t content_hash(std::string_view bytes, std::uint64_t seed) noexcept {
  Fingerprint whole;
  whole.add(seed);
  // Each lane takes every eighth word, so that their multiplications do not wait for each other.
  std::array<Fingerprint, 8> lanes{};
  if (constexpr std::size_t kRoundBytes = sizeof lanes; bytes.size() >= kRoundBytes) {
    for (; bytes.size() >= kRoundBytes; bytes.remove_prefix(kRoundBytes)) {
#pragma GCC unroll 8
      for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
        std::uint64_t word = 0;
        std::memcpy(&word, bytes.data() + lane * sizeof word, sizeof word);
        lanes[lane].add(word);
      }
    }
#pragma GCC unroll 8
    for (const Fingerprint& lane : lanes) whole.add(lane.value());
  }
  return whole.add(bytes).value();
}

void fill_randomly(std::span<std::byte> bytes, std::uint64_t seed) noexcept {
  Rng rng(seed);
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(std::uint64_t)) {
    const std::uint64_t word = rng();
    std::memcpy(&bytes[at], &word, sizeof word);
  }
}

}  // namespace pinfeed::detail
