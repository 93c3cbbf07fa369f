#include "decode/jpeg/jpeg_progressive.hpp"

namespace pinfeed::vision::detail {
namespace {

/// The blocks that a code ends, its own included.
unsigned blocks_ended(JpegCode code, std::uint64_t window) {
  return code.mask + 1 + (std::rotl(window, code.bits) & code.mask);
}

/// Appends up to 63 bits to `taken`. The reader must have 24 ready.
[[gnu::always_inline]] inline void take_bits(JpegBits& bits, unsigned count, std::uint64_t& taken) {
  const auto take = [&](unsigned some) {
    taken = taken << some | bits.window() >> 1 >> (63 - some);
    bits.skip(some);
  };
  for (; count > 24; count -= 24) {
    take(24);
    bits.refill();
  }
  take(count);
}

}  // namespace

void JpegProgressiveDecoder::start_scan(const jpeg_decompress_struct& info) {
  const jpeg_component_info& component = *info.cur_comp_info[0];
  const JHUFF_TBL& table = *info.ac_huff_tbl_ptrs[component.ac_tbl_no];
  std::vector<std::uint64_t>& nonzero = nonzero_[component.component_index];
  nonzero.resize(std::size_t{info.MCUs_per_row} * info.MCU_rows_in_scan);
  blocks_left_ = nonzero;
  source_ = info.src;
  scan_.emplace(std::span(source_->next_input_byte, source_->bytes_in_buffer),
                info.restart_interval);
  codes_.emplace(std::span(table.bits).last<16>(), table.huffval, true);
  first_ = info.Ss;
  last_ = info.Se;
  shift_ = info.Al;
  refines_ = info.Ah != 0;
  empty_blocks_ = 0;
}

[[gnu::always_inline]] inline bool JpegProgressiveDecoder::read_first(JpegBits& bits, JCOEF* block,
                                                                      std::uint64_t& nonzero) {
  if (empty_blocks_ > 0) return true;
  for (unsigned at = first_ - 1; at < last_;) {
    const JpegCode code = codes_->next(bits);
    const std::uint64_t window = bits.window();
    bits.skip(code.bits);
    if (code.advance == kEndOfBlock) {
      empty_blocks_ = blocks_ended(code, window);
      break;
    }
    at += code.advance;
    // A value that overflows might become a zero.
    if (at > last_ || code.mask << shift_ > INT16_MAX) return false;
    if (code.mask == 0) continue;
    block[kZigzagPlaces[at]] = static_cast<JCOEF>(code.value(window) * (1 << shift_));
    nonzero |= std::uint64_t{1} << at;
  }
  return true;
}

/// A code counts only the zeros that it passes. Each other coefficient on the way gets one bit, and
/// those bits are gathered until the block's end.
[[gnu::always_inline]] inline bool JpegProgressiveDecoder::refine(JpegBits& bits, JCOEF* block,
                                                                  std::uint64_t& nonzero) {
  const std::uint64_t band = UINT64_MAX >> (63 - last_) & UINT64_MAX << first_;
  std::uint64_t known = nonzero & band;
  std::uint64_t zeros = band & ~known;
  std::uint64_t corrections = 0;
  const int count = std::popcount(known);
  unsigned left = count;
  const int one = 1 << shift_;
  for (unsigned at = first_ - 1; at < last_ && empty_blocks_ == 0;) {
    const JpegCode code = codes_->next(bits);
    const std::uint64_t window = bits.window();
    bits.skip(code.bits);
    if (code.advance == kEndOfBlock) {
      empty_blocks_ = blocks_ended(code, window);
      break;
    }
    // Most runs are short, and their length cannot be predicted.
#pragma GCC unroll 4
    for (unsigned run = 1; run < 5; ++run) zeros &= zeros - (code.advance > run ? 1 : 0);
    for (unsigned run = 5; run < code.advance; ++run) zeros &= zeros - 1;
    if (zeros == 0 || code.mask > 1) return false;
    const unsigned place = std::countr_zero(zeros);
    zeros &= zeros - 1;
    block[kZigzagPlaces[place]] = static_cast<JCOEF>(code.value(window) * one);
    nonzero |= std::uint64_t{code.mask} << place;
    const unsigned passed = place - at - code.advance;
    take_bits(bits, passed, corrections);
    left -= passed;
    at = place;
  }
  bits.refill();
  take_bits(bits, left, corrections);

  for (corrections = std::rotr(corrections, count); corrections != 0; corrections <<= 1) {
    const int place = std::countr_zero(known);
    known &= known - 1;
    JCOEF& value = block[kZigzagPlaces[place]];
    const int step = static_cast<int>(corrections >> 63) << shift_ & ~value;
    value = static_cast<JCOEF>(value + (step ^ value >> 15) - (value >> 15));
  }
  return true;
}

bool JpegProgressiveDecoder::decode_block(JCOEF* block) {
  if (scan_->is_at_restart()) empty_blocks_ = 0;
  if (!scan_->start_mcu()) return false;
  JpegBits bits = scan_->lend();
  std::uint64_t nonzero = blocks_left_.front();
  if (!(refines_ ? refine(bits, block, nonzero) : read_first(bits, block, nonzero))) return false;
  empty_blocks_ -= empty_blocks_ > 0 ? 1 : 0;
  blocks_left_.front() = nonzero;
  blocks_left_ = blocks_left_.subspan(1);
  if (blocks_left_.empty()) {
    source_->next_input_byte = scan_->rest().data();
    source_->bytes_in_buffer = scan_->rest().size();
  }
  return scan_->take_back(bits);
}

}  // namespace pinfeed::vision::detail
