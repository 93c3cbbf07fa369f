#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

// The arithmetic in this folder and the kernels compile for the GPU and for the host, and this
// file holds all that differs between the two.
//
// A kernel is a struct with kThreads, the Shared memory of one block, and run(team, shared, args,
// block). The `team` stands for the block's threads, and each of its calls ends with a barrier:
//   team.each(f)                      calls f(thread) for every thread
//   team.any(f)                       the same, and tells whether any call returned true
//   team.scan(values, identity, join) turns one value per thread into exclusive prefix sums, and
//                                     writes the total behind them

#ifdef __CUDACC__
#define PINFEED_HD __host__ __device__ __forceinline__
#else
#define PINFEED_HD inline
#endif

#ifdef __CUDA_ARCH__
#define PINFEED_UNROLL _Pragma("unroll")
#define PINFEED_NO_UNROLL _Pragma("unroll 1")
#else
#define PINFEED_UNROLL
#define PINFEED_NO_UNROLL
#endif

namespace pinfeed::vision::detail {

/// Values that move in one memory access.
template <class T, int Size>
struct alignas(sizeof(T) * Size) Vector : std::array<T, Size> {};

using Words4 = Vector<std::uint32_t, 4>;

#ifdef __CUDA_ARCH__

template <class T>
PINFEED_HD T load(const void* from) {
  return *static_cast<const T*>(from);
}
template <class T>
PINFEED_HD void store(void* to, const T& value) {
  *static_cast<T*>(to) = value;
}
PINFEED_HD std::uint32_t shift_in(std::uint32_t high, std::uint32_t low, std::uint32_t bits) {
  return __funnelshift_l(low, high, bits);
}
PINFEED_HD std::uint32_t shift_out(std::uint32_t high, std::uint32_t low, std::uint32_t bits) {
  return __funnelshift_r(low, high, bits);
}
PINFEED_HD std::uint32_t reverse_bits(std::uint32_t bits) { return __brev(bits); }
PINFEED_HD int count_ones(std::uint32_t bits) { return __popc(bits); }
PINFEED_HD int lowest_one(std::uint32_t bits) { return __ffs(static_cast<int>(bits)) - 1; }
PINFEED_HD int leading_zeros(std::uint64_t bits) { return __clzll(static_cast<long long>(bits)); }
PINFEED_HD std::uint32_t take_next(std::uint32_t& counter) { return atomicAdd(&counter, 1); }
PINFEED_HD void add_to(std::uint32_t& sum, std::uint32_t amount) { atomicAdd(&sum, amount); }
PINFEED_HD void add_to(std::uint64_t& sum, std::uint64_t amount) {
  atomicAdd(reinterpret_cast<unsigned long long*>(&sum), amount);
}
PINFEED_HD void set_bits(std::uint32_t& word, std::uint32_t bits) { atomicOr(&word, bits); }
PINFEED_HD void keep_smaller(std::uint32_t& word, std::uint32_t value) { atomicMin(&word, value); }
PINFEED_HD std::uint32_t claim_if_zero(std::uint32_t& word, std::uint32_t value) {
  return atomicCAS(&word, 0, value);
}
template <class T>
PINFEED_HD T observe(const T& word) {
  return *static_cast<const volatile T*>(&word);
}
template <class T>
PINFEED_HD void publish(T& word, T value) {
  *static_cast<volatile T*>(&word) = value;
}
PINFEED_HD void fence() { __threadfence(); }
PINFEED_HD void back_off() { __nanosleep(200); }
PINFEED_HD std::uint32_t active_lanes() { return __activemask(); }
PINFEED_HD bool any_lane(std::uint32_t lanes, bool value) { return __any_sync(lanes, value) != 0; }

#else

/// `from` is aligned for T.
template <class T>
PINFEED_HD T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}
template <class T>
PINFEED_HD void store(void* to, const T& value) {
  std::memcpy(to, &value, sizeof(T));
}
/// The top word of high:low after a shift to the left by `bits` modulo 32.
PINFEED_HD std::uint32_t shift_in(std::uint32_t high, std::uint32_t low, std::uint32_t bits) {
  return static_cast<std::uint32_t>((std::uint64_t{high} << 32 | low) << (bits % 32) >> 32);
}
/// The bottom word, after a shift to the right.
PINFEED_HD std::uint32_t shift_out(std::uint32_t high, std::uint32_t low, std::uint32_t bits) {
  return static_cast<std::uint32_t>((std::uint64_t{high} << 32 | low) >> (bits % 32));
}
PINFEED_HD std::uint32_t reverse_bits(std::uint32_t bits) {
  bits = (bits & 0x55555555) << 1 | (bits >> 1 & 0x55555555);
  bits = (bits & 0x33333333) << 2 | (bits >> 2 & 0x33333333);
  return __builtin_bswap32((bits & 0x0f0f0f0f) << 4 | (bits >> 4 & 0x0f0f0f0f));
}
PINFEED_HD int count_ones(std::uint32_t bits) { return __builtin_popcount(bits); }
PINFEED_HD int lowest_one(std::uint32_t bits) { return __builtin_ctz(bits); }
PINFEED_HD int leading_zeros(std::uint64_t bits) { return bits == 0 ? 64 : __builtin_clzll(bits); }

// On the GPU these five are atomic.
template <class T>
PINFEED_HD void add_to(T& sum, T amount) {
  sum += amount;
}
PINFEED_HD std::uint32_t take_next(std::uint32_t& counter) { return counter++; }
PINFEED_HD void set_bits(std::uint32_t& word, std::uint32_t bits) { word |= bits; }
PINFEED_HD void keep_smaller(std::uint32_t& word, std::uint32_t value) {
  if (value < word) word = value;
}
/// Returns what the word was.
PINFEED_HD std::uint32_t claim_if_zero(std::uint32_t& word, std::uint32_t value) {
  const std::uint32_t was = word;
  if (was == 0) word = value;
  return was;
}

// For words that blocks exchange while they run. The host runs its blocks one after the other.
template <class T>
PINFEED_HD T observe(const T& word) {
  return word;
}
template <class T>
PINFEED_HD void publish(T& word, T value) {
  word = value;
}
PINFEED_HD void fence() {}
PINFEED_HD void back_off() {}

// For a loop whose turns a warp's threads take together. On the host a thread is alone.
PINFEED_HD std::uint32_t active_lanes() { return 1; }
PINFEED_HD bool any_lane(std::uint32_t /*lanes*/, bool value) { return value; }

#endif

template <class T>
PINFEED_HD constexpr T divide_up(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

// std::min and std::max take references, which device code cannot bind to a constant.
template <class T>
PINFEED_HD constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}
template <class T>
PINFEED_HD constexpr T larger(T a, T b) {
  return a < b ? b : a;
}
PINFEED_HD int clamp_to(int value, int low, int high) { return larger(smaller(value, high), low); }
PINFEED_HD std::uint32_t clamp_byte(int value) { return clamp_to(value, 0, 255); }
PINFEED_HD int byte_of(std::uint32_t word, int index) {
  return static_cast<int>(word >> (8 * index) & 255);
}

/// One thread's part of a copy by `threads` threads. Both sides are aligned to 16 bytes.
PINFEED_HD void copy_together(void* to, const void* from, int bytes, int thread, int threads) {
  for (int at = thread * 16; at < bytes; at += threads * 16) {
    store(static_cast<char*>(to) + at, load<Words4>(static_cast<const char*>(from) + at));
  }
}

}  // namespace pinfeed::vision::detail
