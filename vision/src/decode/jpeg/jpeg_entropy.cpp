#include "decode/jpeg/jpeg_entropy.hpp"

#include "decode/jpeg/libjpeg_version.hpp"

namespace pinfeed::vision::detail {
namespace {

/// How jpeg_entropy_decoder has begun since libjpeg 6. Not every distribution installs its header.
struct LibjpegEntropyMethods {
  void (*start_pass)(j_decompress_ptr);
  JpegEntropyDecoder::Function decode_mcu;
};
constexpr int kFirstUnknownLibjpegTurbo = 4'000'000;

constexpr unsigned kLastCoefficient = 63;

// Two look-ups fit between refills, since a value has at most 15 bits.
static_assert(2 * (JpegPairs::kLookUpBits + 15) <= JpegBits::kReadyBits);
static_assert(2 * (JpegLeaps::kLookUpBits + 15) <= JpegBits::kReadyBits);

std::span<const std::uint8_t, 16> counts_of(const JHUFF_TBL& table) {
  return std::span(table.bits).last<16>();
}

// In both loops, the one branch that a code takes is for all that is rare: the block's end and a
// code that is not in the table. `at` is the last coefficient that was passed.

[[gnu::always_inline]] inline bool read_ac_values(JpegBits& bits, const JpegCodes& codes,
                                                  const JpegPairs& pairs, JCOEF* block) {
  for (unsigned at = 0; at < kLastCoefficient;) {
    const auto take_pair = [&] {
      const JpegPairs::Pair pair = pairs.look_up(bits.window());
      if (at + pair.both.advance >= kLastCoefficient) return false;
      block[kZigzagPlaces[at + pair.first_advance]] = pair.first_value;
      at += pair.both.advance;
      block[kZigzagPlaces[at]] = static_cast<JCOEF>(pair.both.value(bits.window()));
      bits.skip(pair.both.bits);
      return true;
    };
    do {
      bits.refill();
      if (!take_pair()) break;
    } while (take_pair());

    const JpegCode code = codes.next(bits);
    if (code.advance == JpegCode::kUnknown) return false;
    // As libjpeg does, this takes a value past the block's end for its last.
    at = std::min(at + code.advance, kLastCoefficient);
    block[kZigzagPlaces[at]] = static_cast<JCOEF>(code.value(bits.window()));
    bits.skip(code.bits);
  }
  return true;
}

[[gnu::always_inline]] inline bool skip_ac_values(JpegBits& bits, const JpegCodes& codes,
                                                  const JpegLeaps& leaps) {
  for (unsigned at = 0; at < kLastCoefficient;) {
    JpegLeaps::Leap leap;
    const auto take_leap = [&] {
      leap = leaps.look_up(bits.window());
      if (at + leap.advance >= kLastCoefficient) return false;
      at += leap.advance;
      bits.skip(leap.bits);
      return true;
    };
    do {
      bits.refill();
      if (!take_leap()) break;
    } while (take_leap());

    if (at + leap.lead < kLastCoefficient) {
      bits.skip(leap.bits);
      return true;
    }
    const JpegCode code = codes.next(bits);
    if (code.advance == JpegCode::kUnknown) return false;
    at += code.advance;
    bits.skip(code.bits);
  }
  return true;
}

}  // namespace

JpegEntropyDecoder::Function* JpegEntropyDecoder::place_in(jpeg_decompress_struct& info) {
  const int release = loaded_libjpeg_turbo();
  if (release == 0 || release >= kFirstUnknownLibjpegTurbo) return nullptr;
  if (info.entropy == nullptr || info.arith_code != FALSE) return nullptr;
  return &reinterpret_cast<LibjpegEntropyMethods*>(info.entropy)->decode_mcu;
}

JpegEntropyDecoder::AcTables::AcTables(const JHUFF_TBL& table)
    : codes(counts_of(table), table.huffval), pairs(codes), leaps(codes) {}

JpegEntropyDecoder::JpegEntropyDecoder(const jpeg_decompress_struct& info, int left)
    : scan_({info.src->next_input_byte, info.src->bytes_in_buffer}, info.restart_interval),
      block_count_(info.blocks_in_MCU),
      columns_(info.MCUs_per_row) {
  const unsigned mcu_width = info.comps_in_scan == 1 ? 8 : 8 * info.max_h_samp_factor;
  first_wanted_column_ = left / mcu_width;
  end_wanted_column_ = (left + info.output_width + mcu_width - 1) / mcu_width;
  for (int i = 0; i < block_count_; ++i) {
    const jpeg_component_info& component = *info.cur_comp_info[info.MCU_membership[i]];
    std::optional<JpegCodes>& dc = dc_tables_[component.dc_tbl_no];
    std::optional<AcTables>& ac = ac_tables_[component.ac_tbl_no];
    const JHUFF_TBL& dc_table = *info.dc_huff_tbl_ptrs[component.dc_tbl_no];
    if (!dc) dc.emplace(counts_of(dc_table), dc_table.huffval);
    if (!ac) ac.emplace(*info.ac_huff_tbl_ptrs[component.ac_tbl_no]);
    blocks_[i] = {&*dc, &*ac, info.MCU_membership[i]};
  }
}

bool JpegEntropyDecoder::decode_mcu(JBLOCKROW* blocks) {
  if (scan_.is_at_restart()) dc_values_ = {};
  if (!scan_.start_mcu()) return false;
  const bool is_wanted =
      blocks != nullptr && column_ >= first_wanted_column_ && column_ < end_wanted_column_;
  if (++column_ == columns_) column_ = 0;

  JpegBits bits = scan_.lend();
  for (int i = 0; i < block_count_; ++i) {
    const Block& block = blocks_[i];
    const JpegCode dc = block.dc->next(bits);
    if (dc.advance == JpegCode::kUnknown) return false;
    dc_values_[block.component] += dc.value(bits.window());
    bits.skip(dc.bits);
    if (is_wanted) {
      JCOEF* const values = *blocks[i];
      values[0] = static_cast<JCOEF>(dc_values_[block.component]);
      if (!read_ac_values(bits, block.ac->codes, block.ac->pairs, values)) return false;
    } else if (!skip_ac_values(bits, block.ac->codes, block.ac->leaps)) {
      return false;
    }
  }
  return scan_.take_back(bits);
}

}  // namespace pinfeed::vision::detail
