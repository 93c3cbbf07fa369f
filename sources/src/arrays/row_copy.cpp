#include "arrays/row_copy.hpp"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <utility>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace pinfeed::sources {
namespace {

constexpr std::size_t kCacheLineBytes = 64;

#ifdef __SSE2__
void stream_line(const char* in, std::byte* out) {
#pragma GCC unroll 4
  for (std::size_t at = 0; at < kCacheLineBytes; at += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(out + at),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(in + at)));
  }
}
/// Releasing the batch would not order those stores.
void end_streaming() { _mm_sfence(); }
#else
void stream_line(const char* in, std::byte* out) { std::memcpy(out, in, kCacheLineBytes); }
void end_streaming() {}
#endif

/// A thread's time in and between its last few dozen long copies.
class CopyLoad {
 public:
  using Clock = std::chrono::steady_clock;

  bool hardly_pauses() const { return between_ < kShortPauseShare * copying_; }

  void add(Clock::time_point start, Clock::time_point end) {
    between_ = kKept * between_ + (start - std::exchange(last_end_, end));
    copying_ = kKept * copying_ + (end - start);
  }

 private:
  static constexpr double kKept = 0.97;
  /// Workers that are the limit still pause between batches, for up to a twelfth of their time.
  static constexpr double kShortPauseShare = 0.12;

  std::chrono::duration<double> copying_{0};
  std::chrono::duration<double> between_{0};
  Clock::time_point last_end_ = Clock::now();
};

}  // namespace

void copy_long_row(const char* in, std::span<std::byte> out, Stores stores) noexcept {
  // The processor's own prefetcher stops at the end of each page.
  constexpr std::size_t kAheadBytes = 4096;
  constexpr int kToSecondLevel = 2;
  std::size_t at =
      std::min(-reinterpret_cast<std::uintptr_t>(out.data()) % kCacheLineBytes, out.size());
  std::memcpy(out.data(), in, at);
  for (; at + kAheadBytes < out.size(); at += kCacheLineBytes) {
    __builtin_prefetch(in + at + kAheadBytes, 0, kToSecondLevel);
    if (stores == Stores::streamed) {
      stream_line(in + at, out.data() + at);
    } else {
      __builtin_prefetch(out.data() + at + kAheadBytes, 0, kToSecondLevel);
      std::memcpy(out.data() + at, in + at, kCacheLineBytes);
    }
  }
  if (stores == Stores::streamed) end_streaming();
  std::memcpy(out.data() + at, in + at, out.size() - at);
}

void copy_row_bytes(const char* in, std::span<std::byte> out) noexcept {
  constexpr std::size_t kLongBytes = std::size_t{128} << 10;
  if (out.size() < kLongBytes) {
    std::memcpy(out.data(), in, out.size());
    return;
  }
  thread_local CopyLoad load;
  const auto start = CopyLoad::Clock::now();
  copy_long_row(in, out, load.hardly_pauses() ? Stores::streamed : Stores::cached);
  load.add(start, CopyLoad::Clock::now());
}

}  // namespace pinfeed::sources
