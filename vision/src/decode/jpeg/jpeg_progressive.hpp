#pragma once

#include <vector>

#include "decode/jpeg/jpeg_entropy.hpp"

namespace pinfeed::vision::detail {

/// Stands in for libjpeg's decoder in the AC scans of a progressive file. libjpeg tests each
/// coefficient of each block in every refining scan. This keeps a bit for each that is not zero.
class JpegProgressiveDecoder {
 public:
  /// libjpeg has read an AC scan's header, and none of its data. It must decode no such scan
  /// itself.
  void start_scan(const jpeg_decompress_struct& info);

  /// False for a damaged scan: what becomes of that is for libjpeg to say.
  bool decode_block(JCOEF* block);

 private:
  bool read_first(JpegBits& bits, JCOEF* block, std::uint64_t& nonzero);
  bool refine(JpegBits& bits, JCOEF* block, std::uint64_t& nonzero);

  /// By component and block, in zigzag order.
  std::array<std::vector<std::uint64_t>, MAX_COMPONENTS> nonzero_;

  // Of the scan.
  jpeg_source_mgr* source_ = nullptr;
  std::optional<JpegScanBuffer> scan_;
  std::optional<JpegCodes> codes_;
  std::span<std::uint64_t> blocks_left_;
  unsigned first_ = 0;
  unsigned last_ = 0;
  unsigned shift_ = 0;
  bool refines_ = false;
  /// How many blocks have no more codes.
  unsigned empty_blocks_ = 0;
};

}  // namespace pinfeed::vision::detail
