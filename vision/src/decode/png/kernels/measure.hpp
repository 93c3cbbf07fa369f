#pragma once

#include "decode/png/kernels/window_reader.hpp"

namespace pinfeed::vision::detail::gpu::png {

/// Cuts each segment into windows, and finds where each piece's first code and first byte lie. A
/// block of threads owns the segment of one region, if that has a start, and a thread owns a piece.
///
/// A thread guesses its first code by decoding from a little earlier, since a Huffman code soon
/// falls into step. Pieces are then decoded again until each begins where the one before it ends.
class SegmentMeasurer {
 public:
  static constexpr int kThreads = Window::kPieces;

  struct BlockHeader {
    BlockType type;
    bool is_last;
    /// Of its data.
    std::uint32_t begin;
    std::uint32_t stored_bytes;
  };

  struct Piece {
    std::uint32_t begin;
    std::uint32_t end;
    /// Up to the first token that stops the block.
    std::uint32_t inflated_bytes;
    /// That token's `stop`, below the place behind it times 256. Otherwise 0.
    std::uint32_t stop;
  };

  struct Shared {
    WindowReader reader;
    std::array<Piece, kThreads> pieces;
    std::array<std::uint32_t, kThreads + 1> values;
    /// A ring of the pieces to decode again, which keeps that work in few warps.
    std::array<std::uint16_t, kThreads> queue;
    std::uint32_t queued;
    BlockHeader header;
    std::uint32_t window;
  };

  PINFEED_HD SegmentMeasurer(Shared& shared, const PngArgs& args, const PngWork& image,
                             std::uint32_t region)
      : shared_(shared),
        args_(args),
        image_(image),
        region_(region),
        start_(regions()[region].start),
        at_(start_) {}

  template <class Team>
  PINFEED_HD void run(Team& team) {
    if (start_ == kNowhere) return;
    bool is_last = false;
    do {
      team.each([&](int thread) { set_lengths(thread); });
      team.each([&](int thread) {
        if (thread == 0) shared_.header = read_header();
      });
      const BlockHeader header = shared_.header;
      if (header.type == BlockType::invalid) return;
      at_ = header.begin;
      is_last = header.is_last;
      const bool is_sound = header.type == BlockType::stored
                                ? measure_stored(team, header.stored_bytes)
                                : measure_coded(team);
      if (!is_sound || at_ >= image_.stream_bits() || !spend(kHeaderCost)) return;
    } while (!is_last && regions()[at_ / kRegionBits].start != at_);
    team.each([&](int thread) {
      if (thread != 0) return;
      Region& region = regions()[region_];
      region.end = at_;
      region.ends_stream = is_last ? 1 : 0;
      region.inflated_bytes = inflated_bytes_;
    });
  }

 private:
  /// Few guesses in a hundred are still out of step after this many bits.
  static constexpr std::uint32_t kRunUpBits = 256;
  static constexpr std::uint32_t kMinPieceWords = 5;

  // A segment is given up once it has cost more than an allowance and a share of its length, so
  // that no file holds the GPU for long. The unit is a bit that one thread decodes after another.
  static constexpr std::uint32_t kAllowance = 1 << 19;
  static constexpr std::uint32_t kBitsPerCost = 8;
  static constexpr std::uint32_t kHeaderCost = 1024;
  /// Starts that are false are rare. Without this limit each could decode the rest of the file.
  static constexpr int kMostStartsPassed = 8;

  PINFEED_HD Region* regions() const { return args_.at<Region>(image_.regions_at); }
  PINFEED_HD const std::uint32_t* stream() const {
    return args_.at<std::uint32_t>(image_.stream_at);
  }
  PINFEED_HD BlockType type_of_block() const {
    return static_cast<BlockType>(peek(stream(), at_) >> 1 & 3);
  }

  PINFEED_HD bool spend(std::uint32_t cost) {
    cost_ += cost;
    return cost_ <= kAllowance + (at_ - start_) / kBitsPerCost;
  }

  /// Those of the fixed code, or else zeros.
  PINFEED_HD void set_lengths(int thread) const {
    const bool is_fixed = type_of_block() == BlockType::fixed;
    for (int i = thread; i < kLiteralCodes + kDistanceCodes; i += kThreads) {
      const int fixed = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < kLiteralCodes ? 8 : 5;
      shared_.reader.lengths[i] = is_fixed ? fixed : 0;
    }
  }

  PINFEED_HD BlockHeader read_header() const {
    BlockHeader header{type_of_block(), (peek(stream(), at_) & 1) != 0, at_ + 3, 0};
    if (header.type == BlockType::dynamic) {
      CodeLengths& lengths = shared_.reader.lengths;
      header.begin = read_code_lengths(stream(), at_, [&](std::uint32_t place, std::uint32_t bits) {
        lengths[place] = static_cast<std::uint8_t>(bits);
      });
    } else if (header.type == BlockType::stored) {
      const std::uint32_t sizes_at = divide_up(header.begin, 8U) * 8;
      const std::uint32_t sizes = peek(stream(), sizes_at);
      header.stored_bytes = sizes & 0xffff;
      header.begin = header.stored_bytes == ~sizes >> 16 ? sizes_at + 32 : kNowhere;
    }
    if (header.begin >= image_.stream_bits()) header.type = BlockType::invalid;
    return header;
  }

  template <class Team>
  PINFEED_HD bool measure_stored(Team& team, std::uint32_t size_bytes) {
    const std::uint32_t begin = at_;
    at_ += 8 * size_bytes;
    return add_window(team, {region_, inflated_bytes_, size_bytes, begin, at_, 0});
  }

  template <class Team>
  PINFEED_HD bool measure_coded(Team& team) {
    shared_.reader.build_codes(team);
    std::uint32_t stop = 0;
    while (stop == 0) {
      if (at_ >= image_.stream_bits() || !update_horizon(team)) return false;
      // The block most likely ends at the horizon, so the windows share the way there evenly.
      const std::uint32_t way = horizon_ - at_;
      const std::uint32_t bits = divide_up(way, divide_up(way, Window::kMaxBits));
      // An odd number of words puts the pieces of a warp in different banks.
      const std::uint32_t piece_bits =
          32 * (larger(divide_up(bits, 32U * kThreads), kMinPieceWords) | 1);
      Window::Summary window{region_, inflated_bytes_, 0, at_, at_ + bits, piece_bits};
      if (!measure_window(team, window, stop) || !add_window(team, window)) return false;
    }
    return stop == Meaning::kEnd;
  }

  /// Finds the next start, or a place before which there is none.
  template <class Team>
  PINFEED_HD bool update_horizon(Team& team) {
    if (at_ < horizon_) return true;
    if (horizon_is_start_ && region_ != 0 && ++starts_passed_ > kMostStartsPassed) return false;
    const std::uint32_t first = at_ / kRegionBits;
    team.each([&](int thread) {
      const std::uint32_t region = first + thread;
      const std::uint32_t start = region < image_.regions.count ? regions()[region].start : 0;
      shared_.values[thread] = start > at_ ? start : kNowhere;
    });
    const std::uint32_t next = smallest_value(team);
    horizon_is_start_ = next != kNowhere;
    horizon_ = smaller(next, smaller((first + kThreads) * kRegionBits, image_.stream_bits()));
    return true;
  }

  template <class Team>
  PINFEED_HD std::uint32_t smallest_value(Team& team) const {
    team.scan(shared_.values, kNowhere,
              [](std::uint32_t a, std::uint32_t b) { return smaller(a, b); });
    return shared_.values[kThreads];
  }

  /// Leaves each piece's offset in `values`, and moves on to the end of the window or the block.
  template <class Team>
  PINFEED_HD bool measure_window(Team& team, Window::Summary& window, std::uint32_t& stop) {
    const std::uint32_t origin = WindowReader::origin_of(window.begin);
    const std::uint32_t begin = window.begin - origin;
    const std::uint32_t end = window.end - origin;
    const std::uint32_t count = divide_up(end - begin, window.piece_bits);
    const auto end_of = [&](std::uint32_t piece) {
      return smaller(begin + (piece + 1) * window.piece_bits, end);
    };
    team.each([&](int thread) {
      shared_.reader.fetch(stream(), window.begin, window.end, thread);
      if (thread == 0) shared_.queued = 0;
    });
    team.each([&](std::uint32_t piece) {
      if (piece >= count) return;
      const std::uint32_t first_bit = begin + piece * window.piece_bits;
      std::uint32_t at = first_bit - smaller(kRunUpBits, first_bit - begin);
      while (at < first_bit) shared_.reader.next(at);
      shared_.pieces[piece] = decode_piece(at, end_of(piece));
    });

    std::uint32_t last = 0;
    for (std::uint32_t done = 0;;) {
      if (!spend(window.piece_bits)) return false;
      team.each([&](std::uint32_t piece) {
        shared_.values[piece] = piece < count ? check_piece(piece, count) : kNowhere;
      });
      const std::uint32_t first_finding = smallest_value(team);
      last = first_finding / 2;
      if (first_finding % 2 == 1) break;
      const std::uint32_t queued = shared_.queued;
      team.each([&](int thread) {
        if (done + thread >= queued) return;
        const std::uint32_t piece = shared_.queue[(done + thread) % kThreads];
        shared_.pieces[piece] = decode_piece(shared_.pieces[piece].begin, end_of(piece));
      });
      done = queued;
    }

    team.each([&](std::uint32_t piece) {
      shared_.values[piece] = piece <= last ? shared_.pieces[piece].inflated_bytes : 0;
    });
    team.scan(shared_.values, 0U, [](std::uint32_t a, std::uint32_t b) { return a + b; });
    const Piece piece = shared_.pieces[last];
    stop = piece.stop % 256;
    at_ = origin + (stop != 0 ? piece.stop / 256 : piece.end);
    window.end = smaller(window.end, at_);
    window.inflated_bytes = shared_.values[kThreads];
    return true;
  }

  /// It goes on past a stop, which may be false, so that the next piece has a good guess.
  PINFEED_HD Piece decode_piece(std::uint32_t at, std::uint32_t end) const {
    Piece piece{at, 0, 0, 0};
    while (at < end) {
      const Token token = shared_.reader.next(at);
      if (piece.stop != 0) continue;
      if (token.stop != 0) {
        piece.stop = at * 256 + token.stop;
      } else {
        piece.inflated_bytes += token.count;
      }
    }
    piece.end = at;
    return piece;
  }

  /// Twice its number if it must be decoded again, one more if it is the last, or kNowhere.
  PINFEED_HD std::uint32_t check_piece(std::uint32_t number, std::uint32_t count) const {
    Piece& piece = shared_.pieces[number];
    if (number > 0 && piece.begin != shared_.pieces[number - 1].end) {
      piece.begin = shared_.pieces[number - 1].end;
      shared_.queue[take_next(shared_.queued) % kThreads] = static_cast<std::uint16_t>(number);
      return 2 * number;
    }
    return piece.stop != 0 || number + 1 == count ? 2 * number + 1 : kNowhere;
  }

  template <class Team>
  PINFEED_HD bool add_window(Team& team, const Window::Summary& summary) {
    team.each([&](int thread) {
      if (thread == 0 && summary.inflated_bytes > 0)
        shared_.window = take_next(args_.state(image_).window_count);
    });
    if (summary.inflated_bytes == 0) return true;
    inflated_bytes_ += summary.inflated_bytes;
    if (shared_.window >= image_.window_capacity) return false;
    Window& window = args_.at<Window>(image_.windows_at)[shared_.window];
    team.each([&](int thread) {
      if (thread == 0) window.summary = summary;
      if (summary.piece_bits == 0) return;
      copy_together(&window.lengths, &shared_.reader.lengths, sizeof(CodeLengths), thread,
                    kThreads);
      const std::uint32_t first_bit = summary.begin + thread * summary.piece_bits;
      const std::uint32_t begin = first_bit < summary.end ? WindowReader::origin_of(summary.begin) +
                                                                shared_.pieces[thread].begin
                                                          : first_bit;
      window.pieces[thread] = {shared_.values[thread], begin - first_bit};
    });
    return inflated_bytes_ <= image_.inflated_bytes();
  }

  // Every thread has its own copy of these, and all copies agree.
  Shared& shared_;
  const PngArgs& args_;
  const PngWork& image_;
  std::uint32_t region_;
  std::uint32_t start_;
  std::uint32_t at_;
  std::uint32_t inflated_bytes_ = 0;
  std::uint32_t cost_ = 0;
  std::uint32_t horizon_ = 0;
  bool horizon_is_start_ = false;
  int starts_passed_ = 0;
};

struct MeasureKernel {
  static constexpr int kThreads = SegmentMeasurer::kThreads;
  static constexpr int kBlocksPerProcessor = 5;
  using Shared = SegmentMeasurer::Shared;

  static std::uint32_t grid(const PngArgs& args) { return args.region_count; }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& shared, const PngArgs& args, std::uint32_t block) {
    const PngWork& image = args.owner(args.region_owners_at, block);
    SegmentMeasurer(shared, args, image, block - image.regions.first).run(team);
  }
};

}  // namespace pinfeed::vision::detail::gpu::png
