#pragma once

#include "decode/jpeg/kernels/work.hpp"
#include "decode/jpeg/scan_marker.hpp"

// A scan is cut into chunks. One block of threads takes the byte stuffing out of a chunk and keeps
// the result in shared memory.

namespace pinfeed::vision::detail::gpu {

inline constexpr int kChunkThreads = 128;
/// Of 16 bytes. With this many, four chunks and their tables fit in a Hopper multiprocessor.
inline constexpr int kVectorsPerThread = 16;
inline constexpr int kChunkVectors = kChunkThreads * kVectorsPerThread;
/// A chunk also reads this much of the next: its last block, fully stuffed, and a marker.
inline constexpr int kOverlapBytes = 512;
inline constexpr int kChunkBytes = kChunkVectors * 16 - kOverlapBytes;
/// Zeros behind the data, for a decoder that runs off its end.
inline constexpr int kSlackBytes = 288;
inline constexpr int kStreamBytes = kChunkVectors * 16 + kSlackBytes;
inline constexpr std::uint32_t kNowhere = 0xFFFFFFFF;

static_assert(kOverlapBytes >= 2 * kMaxBlockBytes + 4);
static_assert(kSlackBytes >= kMaxBlockBytes + BitWindow::kReadAheadBytes + 16);

/// Chunks begin at aligned addresses.
PINFEED_HD std::uint32_t chunk_origin(const JpegHeader& header) {
  return header.scan_begin / 16 * 16;
}

PINFEED_HD std::uint32_t count_chunks(const JpegHeader& header) {
  return divide_up<std::uint32_t>(header.scan_end - chunk_origin(header), kChunkBytes);
}

/// A chunk without its stuffing. Of a restart marker, the second byte stays.
struct ChunkStream {
  alignas(16) std::array<std::uint32_t, kStreamBytes / 4> words;
  /// A bit for each byte that was a marker. Filled only if the image has a restart interval.
  std::array<std::uint32_t, kStreamBytes / 32> markers;
  /// Where the next chunk begins.
  std::uint32_t own_bits;
  /// With the overlap.
  std::uint32_t all_bits;
  bool reaches_scan_end;

  /// The first marker from bit `from` on, or kNowhere if there is none up to bit `to`.
  PINFEED_HD std::uint32_t find_marker(std::uint32_t from, std::uint32_t to) const {
    const std::uint32_t byte = divide_up(from, 8U);
    std::uint32_t wanted = ~0U << (byte % 32);
    for (std::uint32_t word = byte / 32; word <= to / 256; ++word, wanted = ~0U) {
      const std::uint32_t found = markers[word] & wanted;
      if (found != 0) return (word * 32 + lowest_one(found)) * 8;
    }
    return kNowhere;
  }
};

/// Fills a ChunkStream. A thread owns every kChunkThreads-th vector of 16 bytes.
class Unstuffer {
 public:
  struct Shared {
    /// A bit for each byte that stays.
    std::array<std::uint16_t, kChunkVectors> kept;
    // A vector's bytes go to the sum of these two. A group is kVectorsPerThread vectors in a row.
    std::array<std::uint8_t, kChunkVectors> offset_in_group;
    std::array<std::uint32_t, kChunkThreads + 1> group_offset;
  };

  PINFEED_HD Unstuffer(const JpegWork& image, std::uint32_t chunk)
      : has_restarts_(image.header.restart_interval != 0) {
    const std::uint32_t origin = chunk_origin(image.header) + chunk * kChunkBytes;
    bytes_ = image.file + origin;
    begin_ = static_cast<int>(image.header.scan_begin) - static_cast<int>(origin);
    end_ = static_cast<int>(image.header.scan_end - origin);
    vectors_ = smaller(divide_up(end_, 16), kChunkVectors);
  }

  /// Returns false if it meets a marker that does not belong in the scan.
  template <class Team>
  PINFEED_HD bool run(Team& team, Shared& shared, ChunkStream& stream) const {
    const bool stray = team.any([&](int thread) { return choose_bytes(shared, stream, thread); });
    team.each([&](int thread) { count_group(shared, thread); });
    team.scan(shared.group_offset, 0U, [](std::uint32_t a, std::uint32_t b) { return a + b; });
    team.each([&](int thread) { move_bytes(shared, stream, thread); });
    return !stray;
  }

 private:
  /// Bit i stands for byte i of a vector.
  struct Verdict {
    std::uint32_t kept;
    std::uint32_t markers;
    bool stray;
  };

  PINFEED_HD static std::uint32_t find_ff(std::uint32_t word) {
    const std::uint32_t top_bits = ((word & 0x7F7F7F7F) + 0x01010101) & word & 0x80808080;
    return top_bits * 0x00204081 >> 28;
  }

  PINFEED_HD Verdict judge(int vector) const {
    const int at = vector * 16;
    const auto words = load<Words4>(bytes_ + at);
    const std::uint32_t in_scan =
        ((1U << smaller(end_ - at, 16)) - 1) & ~0U << larger(begin_ - at, 0);
    const std::uint32_t ff = find_ff(words[0]) | find_ff(words[1]) << 4 | find_ff(words[2]) << 8 |
                             find_ff(words[3]) << 12;
    std::uint32_t after_ff = (ff & in_scan) << 1;
    if (at > begin_ && bytes_[at - 1] == 0xFF) after_ff |= 1;

    Verdict verdict{in_scan, 0, false};
    for (; after_ff != 0; after_ff &= after_ff - 1) {
      const int i = lowest_one(after_ff);
      const Escape escape = escape_of(bytes_[at + i]);
      if (escape == Escape::data) {
        verdict.kept &= ~(1U << i);
      } else {
        verdict.kept &= ~(1U << i >> 1);
        verdict.markers |= 1U << i;
        if (!has_restarts_ || escape != Escape::restart) verdict.stray = true;
      }
    }
    verdict.markers &= verdict.kept;
    return verdict;
  }

  PINFEED_HD bool choose_bytes(Shared& shared, ChunkStream& stream, int thread) const {
    bool stray = false;
    for (int vector = thread; vector < kChunkVectors; vector += kChunkThreads) {
      const Verdict verdict = vector < vectors_ ? judge(vector) : Verdict{};
      shared.kept[vector] = static_cast<std::uint16_t>(verdict.kept);
      if (verdict.stray) stray = true;
    }
    if (has_restarts_) {
      for (int i = thread; i < kStreamBytes / 32; i += kChunkThreads) stream.markers[i] = 0;
    }
    return stray;
  }

  PINFEED_HD static void count_group(Shared& shared, int group) {
    std::uint32_t total = 0;
    for (int i = 0; i < kVectorsPerThread; ++i) {
      const int vector = group * kVectorsPerThread + i;
      shared.offset_in_group[vector] = static_cast<std::uint8_t>(total);
      total += count_ones(shared.kept[vector]);
    }
    shared.group_offset[group] = total;
  }

  PINFEED_HD static std::uint32_t offset_of(const Shared& shared, int vector) {
    return shared.group_offset[vector / kVectorsPerThread] + shared.offset_in_group[vector];
  }

  /// The first byte of a word is its highest.
  PINFEED_HD static void put_byte(ChunkStream& stream, std::uint32_t at, int byte) {
    reinterpret_cast<std::uint8_t*>(stream.words.data())[at ^ 3] = static_cast<std::uint8_t>(byte);
  }

  PINFEED_HD void move_bytes(const Shared& shared, ChunkStream& stream, int thread) const {
    for (int vector = thread; vector < vectors_; vector += kChunkThreads) {
      const auto words = load<Words4>(bytes_ + std::ptrdiff_t{16} * vector);
      const std::uint32_t kept = shared.kept[vector];
      std::uint32_t to = offset_of(shared, vector);
      if (has_restarts_) note_markers(stream, judge(vector), to);
      PINFEED_UNROLL
      for (int i = 0; i < 16; ++i) {
        if ((kept >> i & 1) != 0) put_byte(stream, to++, byte_of(words[i / 4], i % 4));
      }
    }
    const std::uint32_t size = shared.group_offset[kChunkThreads];
    for (int i = thread; i < kSlackBytes; i += kChunkThreads) put_byte(stream, size + i, 0);
    if (thread == 0) {
      stream.own_bits = 8 * offset_of(shared, kChunkBytes / 16);
      stream.all_bits = 8 * size;
      stream.reaches_scan_end = end_ <= kChunkVectors * 16;
    }
  }

  PINFEED_HD static void note_markers(ChunkStream& stream, Verdict verdict, std::uint32_t offset) {
    for (; verdict.markers != 0; verdict.markers &= verdict.markers - 1) {
      const std::uint32_t earlier = (1U << lowest_one(verdict.markers)) - 1;
      const std::uint32_t at = offset + count_ones(verdict.kept & earlier);
      set_bits(stream.markers[at / 32], 1U << (at % 32));
    }
  }

  bool has_restarts_;
  const std::uint8_t* bytes_ = nullptr;
  // The scan's ends, counted from bytes_.
  int begin_ = 0;
  int end_ = 0;
  int vectors_ = 0;
};

}  // namespace pinfeed::vision::detail::gpu
