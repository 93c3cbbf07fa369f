#pragma once

#include "decode/png/kernels/window_reader.hpp"

namespace pinfeed::vision::detail::gpu::png {

/// Writes one thread's symbols, four to a store. Its first and last store may be narrower, since
/// other threads own the symbols beside its own.
class SymbolWriter {
 public:
  PINFEED_HD SymbolWriter(Symbol* symbols, std::uint32_t first)
      : symbols_(symbols), first_(first), at_(first) {}

  PINFEED_HD std::uint32_t at() const { return at_; }

  /// `count` symbols, each `step` above the one before.
  PINFEED_HD void put(std::uint32_t symbol, std::uint32_t count, std::uint32_t step) {
    constexpr std::uint64_t kEach = 0x0001'0001'0001'0001;
    constexpr std::uint64_t kRamp = 0x0003'0002'0001'0000;
    const std::uint32_t held = at_ % 4;
    std::uint64_t next = (symbol - held * step) * kEach + (step != 0 ? kRamp : 0);
    const std::uint64_t fresh = ~std::uint64_t{0} << 16 * held;
    four_ = (four_ & ~fresh) | (next & fresh);
    std::uint32_t group = at_ - held;
    at_ += count;
    if (group < first_ && group + 4 <= at_) {
      write_singly(group, group + 4);
      four_ = next += step * (4 * kEach);
      group += 4;
    }
    for (; group + 4 <= at_; group += 4) {
      store(symbols_ + group, four_);
      four_ = next += step * (4 * kEach);
    }
  }

  PINFEED_HD void finish() const { write_singly(at_ / 4 * 4, at_); }

 private:
  PINFEED_HD void write_singly(std::uint32_t group, std::uint32_t end) const {
    PINFEED_NO_UNROLL
    for (std::uint32_t at = larger(group, first_); at < end; ++at)
      symbols_[at] = static_cast<Symbol>(four_ >> 16 * (at % 4));
  }

  Symbol* symbols_;
  std::uint32_t first_;
  std::uint32_t at_;
  std::uint64_t four_ = 0;
};

/// Decodes each piece once more, and writes a Symbol for each inflated byte. A block of threads
/// owns a window at a time, and a thread owns a piece.
struct ExpandKernel {
  static constexpr int kThreads = Window::kPieces;
  static constexpr int kBlocksPerProcessor = 5;
  using Shared = WindowReader;

  static std::uint32_t grid(const PngArgs& args) { return args.region_count; }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& reader, const PngArgs& args, std::uint32_t block) {
    const PngWork& image = args.owner(args.region_owners_at, block);
    FileState& state = args.state(image);
    if (state.is_whole == 0) return;
    const std::uint32_t count = smaller(state.window_count, image.window_capacity);
    for (std::uint32_t i = block - image.regions.first; i < count; i += image.regions.count) {
      const Window& window = args.at<Window>(image.windows_at)[i];
      const Window::Summary summary = window.summary;
      const std::uint32_t segment = args.at<Region>(image.regions_at)[summary.region].offset;
      if (segment == kNowhere) continue;
      const std::uint32_t offset = segment + summary.offset;
      auto* symbols = args.at<Symbol>(image.symbols_at);

      if (summary.piece_bits == 0) {
        const std::uint8_t* bytes = args.at<std::uint8_t>(image.stream_at) + summary.begin / 8;
        team.each([&](int thread) {
          for (std::uint32_t at = thread; at < summary.inflated_bytes; at += kThreads)
            symbols[offset + at] = bytes[at];
        });
        continue;
      }
      team.each([&](int thread) {
        copy_together(&reader.lengths, &window.lengths, sizeof(CodeLengths), thread, kThreads);
        reader.fetch(args.at<std::uint32_t>(image.stream_at), summary.begin, summary.end, thread);
      });
      reader.build_codes(team);
      team.each([&](int thread) {
        const Window::Piece piece = window.pieces[thread];
        const std::uint32_t end =
            thread + 1 < kThreads ? window.pieces[thread + 1].offset : summary.inflated_bytes;
        const std::uint32_t at = summary.begin - WindowReader::origin_of(summary.begin) +
                                 thread * summary.piece_bits + piece.lag;
        if (!expand_piece(reader, at, {symbols, offset + piece.offset}, offset + end))
          set_bits(state.copies_from_outside, 1);
      });
    }
  }

 private:
  /// False if a match reaches back past the first byte.
  PINFEED_HD static bool expand_piece(const WindowReader& reader, std::uint32_t at,
                                      SymbolWriter out, std::uint32_t end) {
    // With room for the longest match, and for the rest of its last store.
    constexpr std::uint32_t kLongestRunLink = kMaxSymbol - 272;
    bool is_inside = true;
    std::uint32_t previous = kLink;
    while (out.at() < end) {
      const Token token = reader.next(at);
      is_inside = is_inside && token.symbol <= kLink + out.at();
      std::uint32_t symbol = token.symbol;
      std::uint32_t step = 0;
      if (symbol == kLink + 1) {
        // A run repeats the byte before it, so it can link to where that one does, or be its value.
        step = previous >= kLink ? 1 : 0;
        if (previous < kLongestRunLink) symbol = previous + step;
      }
      out.put(symbol, token.count, step);
      previous = symbol + step * (token.count - 1);
    }
    out.finish();
    return is_inside;
  }
};

}  // namespace pinfeed::vision::detail::gpu::png
