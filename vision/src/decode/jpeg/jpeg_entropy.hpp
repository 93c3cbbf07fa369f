#pragma once

#include <array>
#include <cstdio>
#include <optional>

// After <cstdio>, which it needs.
#include <jpeglib.h>

#include "decode/jpeg/jpeg_bits.hpp"
#include "decode/jpeg/jpeg_codes.hpp"

namespace pinfeed::vision::detail {

/// Stands in for libjpeg's Huffman decoder, which is most of its time: it works out every value of
/// every block above and beside a crop, and branches on each. libjpeg still does all the rest.
class JpegEntropyDecoder {
 public:
  using Function = boolean (*)(j_decompress_ptr, JBLOCKROW*);

  /// Where libjpeg keeps the function that decodes an MCU, or null if that must stay its own.
  /// It must have started to decompress.
  static Function* place_in(jpeg_decompress_struct& info);

  /// Before the first MCU. libjpeg has been told to deliver the columns from `left` on.
  JpegEntropyDecoder(const jpeg_decompress_struct& info, int left);

  /// `blocks` are zero, or null for an MCU to skip. False for a damaged scan: what becomes of that
  /// is for libjpeg to say.
  bool decode_mcu(JBLOCKROW* blocks);

 private:
  struct AcTables {
    JpegCodes codes;
    JpegPairs pairs;
    JpegLeaps leaps;
    explicit AcTables(const JHUFF_TBL& table);
  };

  struct Block {
    const JpegCodes* dc = nullptr;
    const AcTables* ac = nullptr;
    int component = 0;
  };

  JpegScanBuffer scan_;
  std::array<std::optional<JpegCodes>, NUM_HUFF_TBLS> dc_tables_;
  std::array<std::optional<AcTables>, NUM_HUFF_TBLS> ac_tables_;
  std::array<Block, D_MAX_BLOCKS_IN_MCU> blocks_;
  int block_count_;
  std::array<unsigned, MAX_COMPS_IN_SCAN> dc_values_{};

  // In MCUs.
  unsigned column_ = 0;
  unsigned columns_;
  unsigned first_wanted_column_ = 0;
  unsigned end_wanted_column_ = 0;
};

}  // namespace pinfeed::vision::detail
