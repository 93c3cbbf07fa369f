#include "engine/gather.hpp"

#include <algorithm>
#include <cstring>

#include <pinfeed/detail/loader_memory.hpp>

#include "batch/visit_dtype.hpp"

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
    if (from.data() != to.data()) std::copy(from.begin(), from.end(), to.begin());
    return;
  }
  visit_dtype<std::uint8_t, std::int8_t, std::uint16_t, std::int16_t, std::uint32_t, std::int32_t>(
      stored, [&]<class Integer>(Integer) { widen_each<Integer>(from.data(), to); });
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
