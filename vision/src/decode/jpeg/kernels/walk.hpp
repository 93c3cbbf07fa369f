#pragma once

#include "decode/jpeg/kernels/chunk.hpp"

// One thread's walk over a piece of a chunk. A piece owns the blocks that begin in it.

namespace pinfeed::vision::detail::gpu {

/// An odd number of words, so that the threads of a warp start in different banks.
inline constexpr std::uint32_t kPieceBits = 8 * (16 * kVectorsPerThread + 4);

/// A decoder between two blocks: its bit position << 4 | the next block's number in its MCU.
using WalkState = std::uint32_t;

PINFEED_HD WalkState walk_state(std::uint32_t position, std::uint32_t phase) {
  return position << 4 | phase;
}

/// The DC values of the three components, each modulo 2^16 as libjpeg stores them.
struct DcValues {
  /// Lanes of 20 bits, whose top four catch the carry.
  std::uint64_t lanes;

  PINFEED_HD void add(DcValues other) { lanes = (lanes + other.lanes) & 0x0FFFF0FFFF0FFFF; }
  PINFEED_HD void add(std::uint32_t component, int difference) {
    add({std::uint64_t{static_cast<std::uint16_t>(difference)} << (20 * component)});
  }
  PINFEED_HD int of(std::uint32_t component) const {
    return static_cast<std::int16_t>(lanes >> (20 * component));
  }
};

/// What a stretch of the scan does to a decoder.
struct Summary {
  /// Since the last restart in it.
  DcValues dc;
  std::uint32_t blocks;
  std::uint32_t restarts;
};

PINFEED_HD Summary join(const Summary& first, const Summary& second) {
  Summary both{second.dc, first.blocks + second.blocks, first.restarts + second.restarts};
  if (second.restarts == 0) both.dc.add(first.dc);
  return both;
}

/// What the walk needs to know of the image.
struct ScanLayout {
  std::uint32_t blocks_per_mcu;
  // Two bits for each block of an MCU.
  std::uint32_t components = 0;
  std::uint32_t tables = 0;
  bool has_restarts;
  FlatMcu flat_mcu;

  PINFEED_HD ScanLayout(const JpegHeader& header, const FlatMcu& flat)
      : blocks_per_mcu(header.blocks_per_mcu()),
        has_restarts(header.restart_interval != 0),
        flat_mcu(flat) {
    for (int i = 0; i < 2 * header.chroma_blocks(); ++i) {
      const int component = i < header.chroma_blocks() ? 1 : 2;
      const int shift = 2 * (header.luma_blocks() + i);
      components |= component << shift;
      tables |= smaller(component, header.table_count - 1) << shift;
    }
  }
};

class Walker {
 public:
  PINFEED_HD Walker(const ChunkStream& stream, const CodeTables* tables, const ScanLayout& layout,
                    WalkState start, const Summary& before)
      : stream_(stream),
        tables_(tables),
        layout_(layout),
        position_(start >> 4),
        phase_(start & 15),
        summary_(before) {}

  /// Decodes the blocks that begin before bit `end`. It calls visitor.begin_block(*this, position)
  /// behind each DC value, and visitor.end_block(*this) behind each block, which returns false to
  /// stop.
  template <class Visitor>
  PINFEED_HD void walk(std::uint32_t end, Visitor& visitor) {
    bool going = position_ < end;
    if (going) find_marker(end);
    // Without the vote, the compiler has a warp wait for its longest block at every block.
    for (const std::uint32_t lanes = active_lanes(); any_lane(lanes, going);) {
      if (!going) continue;
      BitWindow window = window_at(position_);
      if (zigzag_ >= 64) {
        if (Visitor::kSkipsFlatMcus && skip_flat_mcus(window, end)) continue;
        begin_block(window);
        visitor.begin_block(*this, position_ + window.used_bits());
      }
      skip_coefficients(window);
      position_ += window.used_bits();
      if (zigzag_ >= 64) {
        end_block(end);
        going = visitor.end_block(*this) && position_ < end;
      }
    }
  }

  PINFEED_HD std::uint32_t position() const { return position_; }
  PINFEED_HD std::uint32_t phase() const { return phase_; }
  PINFEED_HD WalkState state() const { return walk_state(position(), phase_); }
  PINFEED_HD const Summary& summary() const { return summary_; }
  PINFEED_HD int dc() const { return summary_.dc.of(component()); }
  PINFEED_HD bool damaged() const { return damaged_; }
  /// The number, 0 to 7, of the last restart marker passed.
  PINFEED_HD std::uint32_t marker_number() const { return marker_number_; }

 private:
  /// A window holds about eight, but the end of a block often comes first.
  static constexpr int kCodesPerTurn = 6;

  PINFEED_HD BitWindow window_at(std::uint32_t position) const {
    return {stream_.words.data(), position};
  }

  PINFEED_HD std::uint32_t component() const { return layout_.components >> (2 * phase_) & 3; }

  PINFEED_HD bool skip_flat_mcus(const BitWindow& window, std::uint32_t end) {
    const std::uint32_t count =
        phase_ == 0 ? layout_.flat_mcu.count(window, end - 1 - position_) : 0;
    position_ += count * layout_.flat_mcu.bits();
    summary_.blocks += count * layout_.blocks_per_mcu;
    return count != 0;
  }

  PINFEED_HD void begin_block(BitWindow& window) {
    const CodeTables& codes = tables_[layout_.tables >> (2 * phase_) & 3];
    const Symbol symbol = codes.dc.decode(window.peek(), damaged_);
    summary_.dc.add(component(), symbol.value(window.peek()));
    window.skip(symbol);
    ac_ = &codes.ac;
    zigzag_ = 1;
  }

  /// The steps have no branch. At the end of the block or the window, or at a code that needs a
  /// search, the rest of them do nothing.
  PINFEED_HD void skip_coefficients(BitWindow& window) {
    const auto take = [&](Symbol symbol) {
      window.skip(symbol);
      zigzag_ += symbol.advance();
    };
    PINFEED_UNROLL
    for (int step = 0; step < kCodesPerTurn; ++step) {
      const Symbol symbol = ac_->look_up(window.peek());
      take({zigzag_ < 64 && window.used_bits() <= BitWindow::kUsableBits ? symbol.packed : 0});
    }
    if (window.used_bits() == 0) take(ac_->search(window.peek(), damaged_));
  }

  PINFEED_HD void end_block(std::uint32_t end) {
    ++summary_.blocks;
    if (++phase_ == layout_.blocks_per_mcu) phase_ = 0;
    if (position() + 8 > marker_) [[unlikely]] {
      approach_marker(end);
    }
  }

  /// No code is all ones, so padding cannot be mistaken for a last short MCU. A walk from a wrong
  /// guess runs over the marker, and is right from there on.
  PINFEED_HD void approach_marker(std::uint32_t end) {
    if (position() > marker_) {
      damaged_ = true;
    } else if (phase_ != 0 ||
               shift_in(0, ~window_at(position_).peek(), marker_ - position()) != 0) {
      return;
    }
    marker_number_ = window_at(marker_).peek() >> 24 & 7;
    position_ = marker_ + 8;
    phase_ = 0;
    summary_.dc = {};
    ++summary_.restarts;
    find_marker(end);
  }

  PINFEED_HD void find_marker(std::uint32_t end) {
    if (layout_.has_restarts)
      marker_ = stream_.find_marker(position(), end + 8 * kMaxBlockBytes + 8);
  }

  const ChunkStream& stream_;
  const CodeTables* tables_;
  ScanLayout layout_;
  std::uint32_t position_;
  const AcTable* ac_ = nullptr;
  /// 64 or more between two blocks.
  int zigzag_ = 64;
  std::uint32_t phase_;
  std::uint32_t marker_ = kNowhere;
  std::uint32_t marker_number_ = 0;
  Summary summary_;
  bool damaged_ = false;
};

/// For a walk that does not know yet where in the image it is.
struct NoVisitor {
  static constexpr bool kSkipsFlatMcus = true;
  PINFEED_HD static void begin_block(const Walker& /*walker*/, std::uint32_t /*position*/) {}
  PINFEED_HD static bool end_block(const Walker& /*walker*/) { return true; }
};

}  // namespace pinfeed::vision::detail::gpu
