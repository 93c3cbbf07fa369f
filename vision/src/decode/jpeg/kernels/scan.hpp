#pragma once

#include "decode/jpeg/kernels/block_indexer.hpp"

namespace pinfeed::vision::detail::gpu {

/// Finds where each wanted block begins, and its DC value. A block of threads owns a chunk of one
/// image's scan, and a thread owns a piece of that.
///
/// Every thread walks the end of its piece from a guessed state. A piece is then walked from where
/// its predecessor ended, again and again until all agree: a decoder soon falls into step with a
/// Huffman stream, so most rounds leave few pieces. A chunk follows the one before it in the same
/// way, through a ChunkLink. Prefix sums then tell each piece its first block and its DC values,
/// and the pieces that hold wanted blocks are walked once more to index them.
///
/// A chunk whose SyncPoints are known guesses those, and so agrees after one round.
/// Skipping that round would need the DC values too, six times the memory, and trust in a checksum.
///
/// On ImageNet's photos a chunk takes 4 rounds on average, and about 25 for 4:2:0 at the highest
/// qualities. The slowest chunk sets a batch's latency, so the loader keeps several in flight.
/// A block needs about 55 KB of shared memory, so sm_75, sm_86 and sm_89 run only one on a
/// multiprocessor, where Hopper runs four.
class ScanKernel {
 public:
  static constexpr int kThreads = kChunkThreads;
  static constexpr int kBlocksPerProcessor = 4;

  struct Pieces {
    std::array<Summary, kThreads + 1> summaries;
    std::array<WalkState, kThreads> starts;
    std::array<WalkState, kThreads> ends;
    std::array<bool, kThreads> damaged;
    /// Whether its guess lay in a run of flat MCUs.
    std::array<bool, kThreads> flat;
    /// The pieces to walk next, packed so that they fill whole warps.
    std::array<std::uint16_t, kThreads> queue;
  };

  struct Shared {
    ChunkStream stream;
    union {
      Unstuffer::Shared unstuffer;
      Pieces pieces;
    };
    /// Of the earlier chunks.
    Summary before;
    SyncPoints* remembered;
    std::uint32_t chunk;
    std::uint32_t queued;
    /// The previous chunk's ChunkLink::state, as last seen.
    std::uint32_t entry;
    /// Last, so that a launch can leave out those that no image has.
    std::array<CodeTables, 3> tables;
  };

  static std::uint32_t grid(const JpegArgs& args) { return args.chunk_count; }
  static std::size_t shared_bytes(const JpegArgs& args) {
    return sizeof(Shared) - sizeof(CodeTables) * (3 - args.max_table_count);
  }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& shared, const JpegArgs& args,
                             std::uint32_t block) {
    const std::uint64_t place = std::uint64_t{block} * args.chunk_stride % args.chunk_count;
    const std::uint32_t image_index = args.at<std::uint32_t>(args.chunk_owners_at)[place];
    // An image's chunks go out in order, so the one that a block waits for is running or done.
    team.each([&](int thread) {
      if (thread != 0) return;
      shared.chunk = take_next(args.tables(image_index).chunks_taken);
      shared.remembered = args.sync_points.find(args.images[image_index].key, shared.chunk);
    });
    ScanKernel kernel(shared, args, image_index);
    kernel.load(team);
    kernel.synchronise(team);
    kernel.sum_up(team);
    kernel.index(team);
  }

 private:
  /// The first walk only has to find a piece's end state, and most fall into step within this.
  static constexpr std::uint32_t kWarmUpBits = 8 * 80;

  static_assert(divide_up(8U * kChunkBytes, kPieceBits) <= SyncPoints{}.starts.size());
  static_assert(8 * kMaxBlockBytes + 16 < 1 << 12, "a start must fit SyncPoints");

  // A ChunkLink::state is 0, or a WalkState counted from the next chunk's start << 2 | these.
  static constexpr std::uint32_t kKnown = 1;
  static constexpr std::uint32_t kFinal = 2;

  PINFEED_HD ScanKernel(Shared& shared, const JpegArgs& args, std::uint32_t image_index)
      : shared_(shared),
        args_(args),
        image_index_(image_index),
        image_(args.images[image_index_]),
        chunk_(shared.chunk),
        layout_(image_.header, args.tables(image_index).flat_mcu) {}

  /// Among the chunks of all images.
  PINFEED_HD std::size_t number() const { return image_.chunks.first + chunk_; }
  PINFEED_HD ChunkLink* link() const { return args_.at<ChunkLink>(args_.links_at) + number(); }
  PINFEED_HD int piece_count() const {
    return static_cast<int>(larger(divide_up(shared_.stream.own_bits, kPieceBits), 1U));
  }
  PINFEED_HD std::uint32_t end_of(int piece) const {
    return smaller((piece + 1) * kPieceBits, shared_.stream.own_bits);
  }

  PINFEED_HD bool has_sync_point(int piece) const {
    return shared_.remembered != nullptr && piece < piece_count();
  }

  PINFEED_HD void reject() const {
    set_bits(args_.tables(image_index_).damaged, 1);
    set_bits(*image_.rejection, 1);
  }

  template <class Team>
  PINFEED_HD void load(Team& team) {
    const bool clean = Unstuffer(image_, chunk_).run(team, shared_.unstuffer, shared_.stream);
    team.each([&](int thread) {
      copy_together(shared_.tables.data(), args_.tables(image_index_).codes.data(),
                    image_.header.table_count * static_cast<int>(sizeof(CodeTables)), thread,
                    kThreads);
      guess(thread);
      if (thread == 0 && !clean) reject();
    });
  }

  PINFEED_HD void guess(int piece) {
    Pieces& pieces = shared_.pieces;
    const WalkState known = has_sync_point(piece) ? observe(shared_.remembered->starts[piece]) : 0;
    if (known != 0) {
      const WalkState start = known - 1;
      pieces.flat[piece] = false;
      pieces.starts[piece] = walk_state(piece * kPieceBits + (start >> 4),
                                        smaller(start & 15, layout_.blocks_per_mcu - 1));
    } else {
      std::uint32_t position = larger(end_of(piece), kWarmUpBits) - kWarmUpBits;
      pieces.flat[piece] = layout_.flat_mcu.align(shared_.stream.words.data(), position);
      pieces.starts[piece] = walk_state(position, 0);
    }
    pieces.summaries[piece] = {};
    pieces.queue[piece] = static_cast<std::uint16_t>(piece);
  }

  PINFEED_HD void remember(int piece) const {
    if (!has_sync_point(piece)) return;
    const WalkState start = shared_.pieces.starts[piece] - walk_state(piece * kPieceBits, 0);
    publish(shared_.remembered->starts[piece], static_cast<std::uint16_t>(start + 1));
  }

  /// A wrong state that got into a run of flat MCUs would travel through all of it, a piece in each
  /// round. So flat pieces hold on to their first states until everything else has settled.
  template <class Team>
  PINFEED_HD void synchronise(Team& team) {
    bool patient = true;
    for (int round = 0, queued = piece_count();; ++round) {
      team.each([&](int thread) {
        if (thread < queued) measure(shared_.pieces.queue[thread]);
      });
      team.each([&](int thread) {
        if (thread == 0) exchange_states(queued == 0);
      });
      const bool held = team.any([&](int thread) { return follow(thread, patient && round > 0); });
      queued = static_cast<int>(shared_.queued);
      if (queued != 0 || (shared_.entry & kFinal) == 0) continue;
      if (!held) return;
      patient = false;
    }
  }

  PINFEED_HD void measure(int piece) {
    Pieces& pieces = shared_.pieces;
    Walker walker(shared_.stream, shared_.tables.data(), layout_, pieces.starts[piece], {});
    NoVisitor visitor;
    walker.walk(end_of(piece), visitor);
    pieces.ends[piece] = walker.state();
    pieces.summaries[piece] = walker.summary();
    pieces.damaged[piece] = walker.damaged();
  }

  PINFEED_HD std::uint32_t exit_state() const {
    return (shared_.pieces.ends[piece_count() - 1] - walk_state(shared_.stream.own_bits, 0)) << 2;
  }

  /// Passes on this chunk's end state, which is most likely right long before it is final, and
  /// reads the previous chunk's. If `idle`, it waits for that to change.
  PINFEED_HD void exchange_states(bool idle) {
    shared_.queued = 0;
    publish(link()->state, exit_state() | kKnown);
    std::uint32_t entry = chunk_ == 0 ? kKnown | kFinal : observe(link()[-1].state);
    while (idle && entry == shared_.entry && (entry & kFinal) == 0) {
      back_off();
      entry = observe(link()[-1].state);
    }
    shared_.entry = entry;
  }

  /// Queues a piece that is out of step with its predecessor, or returns true if it is held back.
  PINFEED_HD bool follow(int piece, bool hold_flat) {
    Pieces& pieces = shared_.pieces;
    if (piece >= piece_count() || (piece == 0 && (shared_.entry & kKnown) == 0)) return false;
    const WalkState start = piece == 0 ? shared_.entry >> 2 : pieces.ends[piece - 1];
    if (start == pieces.starts[piece]) return false;
    if (hold_flat && piece > 0 && pieces.flat[piece - 1] && pieces.flat[piece]) return true;
    pieces.starts[piece] = start;
    pieces.queue[take_next(shared_.queued)] = static_cast<std::uint16_t>(piece);
    return false;
  }

  template <class Team>
  PINFEED_HD void sum_up(Team& team) {
    team.scan(shared_.pieces.summaries, Summary{},
              [](const Summary& first, const Summary& second) { return join(first, second); });
    team.each([&](int thread) {
      if (thread == 0) finish_link();
      remember(thread);
    });
  }

  PINFEED_HD void finish_link() {
    std::array<std::uint32_t, 4> words{};
    static_assert(sizeof(words) == sizeof(Summary));
    if (chunk_ != 0) {
      fence();
      for (int i = 0; i < 4; ++i) words[i] = observe(link()[-1].total[i]);
    }
    std::memcpy(&shared_.before, words.data(), sizeof(words));
    const Summary total = join(shared_.before, shared_.pieces.summaries[kThreads]);
    std::memcpy(words.data(), &total, sizeof(words));
    for (int i = 0; i < 4; ++i) publish(link()->total[i], words[i]);
    fence();
    publish(link()->state, exit_state() | kKnown | kFinal);
    if (chunk_ + 1 == image_.chunks.count && total.blocks < image_.header.block_count()) reject();
  }

  template <class Team>
  PINFEED_HD void index(Team& team) {
    const bool wanted = team.any([&](int thread) { return queue_if_needed(thread); });
    team.each([&](int thread) {
      if (wanted) {
        copy_together(args_.at<std::byte>(args_.streams_at) + number() * kStreamBytes,
                      shared_.stream.words.data(),
                      static_cast<int>(shared_.stream.all_bits / 8) + BitWindow::kReadAheadBytes,
                      thread, kThreads);
      }
      if (thread < static_cast<int>(shared_.queued)) index_piece(shared_.pieces.queue[thread]);
    });
  }

  PINFEED_HD Summary before(int piece) const {
    return join(shared_.before, shared_.pieces.summaries[piece]);
  }
  PINFEED_HD BlockIndexer indexer(const Summary& from) const {
    return {image_, args_.at<BlockEntry>(image_.index_at), chunk_, from};
  }

  /// Returns whether the piece holds wanted blocks.
  PINFEED_HD bool queue_if_needed(int piece) {
    Pieces& pieces = shared_.pieces;
    const Summary from = before(piece);
    const std::uint32_t block_count = image_.header.block_count();
    if (piece >= piece_count() || from.blocks >= block_count) return false;
    const std::uint32_t blocks =
        pieces.summaries[piece + 1].blocks - pieces.summaries[piece].blocks;
    // The walk of the last piece ran on into the padding, where damage means nothing.
    const bool is_last = from.blocks + blocks >= block_count;
    if (pieces.damaged[piece] && !is_last) reject();
    const bool wanted = indexer(from).wants_any(pieces.starts[piece] & 15, blocks);
    if (wanted || is_last || layout_.has_restarts) {
      pieces.queue[take_next(shared_.queued)] = static_cast<std::uint16_t>(piece);
    }
    return wanted;
  }

  PINFEED_HD void index_piece(int piece) const {
    const ChunkStream& stream = shared_.stream;
    const Summary from = before(piece);
    Walker walker(stream, shared_.tables.data(), layout_, shared_.pieces.starts[piece], from);
    BlockIndexer visitor = indexer(from);
    walker.walk(end_of(piece), visitor);
    const bool is_last = walker.summary().blocks == image_.header.block_count();
    const bool at_scan_end = stream.reaches_scan_end && stream.all_bits - walker.position() < 8;
    if (walker.damaged() || visitor.misplaced_marker() || (is_last && !at_scan_end)) reject();
  }

  Shared& shared_;
  const JpegArgs& args_;
  std::uint32_t image_index_;
  const JpegWork& image_;
  std::uint32_t chunk_;
  ScanLayout layout_;
};

}  // namespace pinfeed::vision::detail::gpu
