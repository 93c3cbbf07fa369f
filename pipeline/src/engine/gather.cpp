#include "engine/gather.hpp"

#include <algorithm>
#include <cstring>

#include <pinfeed/detail/loader_memory.hpp>

namespace pinfeed::detail {
namespace {

/// `in` may be the last bytes of `out`: no value is overwritten before it is read.
template <class Integer>
void widen_each(const std::byte* in, std::span<std::byte> out) {
  for (std::size_t i = 0; i < out.size() / sizeof(std::int64_t); ++i) {
    Integer value{};
    std::memcpy(&value, in + i * sizeof value, sizeof value);
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number here.
    const auto wide = static_cast<std::int64_t>(value);
    std::memcpy(out.data() + i * sizeof wide, &wide, sizeof wide);
  }
}

}  // namespace

void copy_widened(std::span<const std::byte> from, DType stored, std::span<std::byte> to) noexcept {
  if (from.size() == to.size()) {
    if (from.data() != to.data()) std::ranges::copy(from, to.begin());
    return;
  }
  switch (stored) {
    case DType::uint8:
      return widen_each<std::uint8_t>(from.data(), to);
    case DType::int8:
      return widen_each<std::int8_t>(from.data(), to);
    case DType::uint16:
      return widen_each<std::uint16_t>(from.data(), to);
    case DType::int16:
      return widen_each<std::int16_t>(from.data(), to);
    case DType::uint32:
      return widen_each<std::uint32_t>(from.data(), to);
    case DType::int32:
      return widen_each<std::int32_t>(from.data(), to);
    default:
      return;
  }
}

void add_pieces(std::span<const std::byte> from, DType stored, std::span<std::byte> to,
                std::vector<GatherPiece>& pieces) {
  for (std::size_t at = 0; at < from.size(); at += GatherPiece::kMostBytes) {
    const auto size_bytes =
        static_cast<std::uint32_t>(std::min(from.size() - at, GatherPiece::kMostBytes));
    pieces.push_back({&from[at], &to[at * (to.size() / from.size())], size_bytes, stored,
                      to.size() > from.size()});
  }
}

void gather_on_host(std::span<const GatherPiece> pieces) {
  for (const auto& [from, to, size_bytes, stored, widens] : pieces) {
    copy_widened({from, size_bytes}, stored,
                 {to, widens ? size_bytes / size_of(stored) * sizeof(std::int64_t) : size_bytes});
  }
}

}  // namespace pinfeed::detail
