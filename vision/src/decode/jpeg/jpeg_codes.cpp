#include "decode/jpeg/jpeg_codes.hpp"

#include <algorithm>

namespace pinfeed::vision::detail {

JpegCodes::JpegCodes(std::span<const std::uint8_t, 16> counts, const std::uint8_t* symbols,
                     bool is_progressive)
    : counts_(counts), symbols_(symbols), is_progressive_(is_progressive) {
  for (int length = 1; length <= 16; ++length) {
    first_code_[length + 1] = 2 * (first_code_[length] + counts[length - 1]);
    first_symbol_[length + 1] = first_symbol_[length] + counts[length - 1];
  }
  for_each(kLookUpBits, [&](JpegCode code, int length, int bits) {
    const int spare = kLookUpBits - length;
    std::fill_n(short_.begin() + (bits << spare), 1 << spare, code);
  });
}

JpegCode JpegCodes::code_of(int length, int rank) const {
  const int symbol = symbols_[first_symbol_[length] + rank];
  const int advance = advance_of(symbol, CodeClass::ac);
  const int size = is_progressive_ && advance == kEndOfBlock ? symbol >> 4 : value_bits_of(symbol);
  return {static_cast<std::uint8_t>(length + size), static_cast<std::uint8_t>(advance),
          static_cast<std::uint16_t>((1 << size) - 1)};
}

JpegCode JpegCodes::search(std::uint64_t window) const {
  for (int length = kLookUpBits + 1; length <= 16; ++length) {
    const int rank = static_cast<int>(window >> (64 - length)) - first_code_[length];
    if (rank < counts_[length - 1]) return code_of(length, rank);
  }
  return {};
}

JpegPairs::JpegPairs(const JpegCodes& codes) {
  for (std::size_t index = 0; index < pairs_.size(); ++index) {
    const std::uint64_t window = index << (64 - kLookUpBits);
    const JpegCode first = codes.look_up(window);
    const JpegCode second = codes.look_up(window << first.bits);
    const int bits = first.bits + second.bits;
    const int advance = first.advance + second.advance;
    pairs_[index] = {first, first.advance};
    if (advance >= kEndOfBlock || bits - std::countr_one(second.mask) > kLookUpBits) continue;
    pairs_[index] = {
        {static_cast<std::uint8_t>(bits), static_cast<std::uint8_t>(advance), second.mask},
        first.advance,
        static_cast<std::int16_t>(first.value(window))};
  }
}

JpegLeaps::JpegLeaps(const JpegCodes& codes) {
  for (int width = 1; width <= kLookUpBits; ++width) {
    codes.for_each(width, [&](JpegCode code, int length, int bits) {
      Leap* const first = &leaps_[(1 << width) + (bits << (width - length))];
      const Leap alone{code.bits, code.advance, 0};
      if (code.bits >= width || code.advance == kEndOfBlock) {
        std::fill_n(first, 1 << (width - length), alone);
        return;
      }
      const int rest = 1 << (width - code.bits);
      std::transform(&leaps_[rest], &leaps_[rest] + rest, first, [&](Leap next) {
        if (next.lead + code.advance >= kEndOfBlock) return alone;
        return Leap{static_cast<std::uint8_t>(code.bits + next.bits),
                    static_cast<std::uint8_t>(code.advance + next.advance),
                    static_cast<std::uint16_t>(code.advance + next.lead)};
      });
      for (int value = 1; value <= code.mask; ++value) {
        std::copy_n(first, rest, first + std::ptrdiff_t{value} * rest);
      }
    });
  }
}

}  // namespace pinfeed::vision::detail
