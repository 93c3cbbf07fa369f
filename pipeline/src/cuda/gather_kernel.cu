#include <algorithm>
#include <string>

#include <pinfeed/error.hpp>

#include "engine/gather.hpp"

namespace pinfeed::detail {
namespace {

constexpr int kGatherThreads = 512;
/// Enough to fill the bus. More would only keep the model's kernels from their multiprocessors.
constexpr std::size_t kGatherBlocks = 8;

/// All of a thread's loads are issued before its first store, since each takes microseconds.
template <class From, class To = From>
__device__ void copy_elements(const std::byte* from, std::byte* to, std::uint32_t size_bytes) {
  constexpr std::uint32_t kAtOnce = 8;
  const std::uint32_t count = size_bytes / sizeof(From);
  for (std::uint32_t first = threadIdx.x; first < count; first += kAtOnce * kGatherThreads) {
    From held[kAtOnce];
#pragma unroll
    for (std::uint32_t i = 0, at = first; i < kAtOnce; ++i, at += kGatherThreads) {
      if (at < count) held[i] = reinterpret_cast<const From*>(from)[at];
    }
#pragma unroll
    for (std::uint32_t i = 0, at = first; i < kAtOnce; ++i, at += kGatherThreads) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number here.
      if (at < count) reinterpret_cast<To*>(to)[at] = held[i];
    }
  }
}

/// In the widest words that both sides are aligned for, and then the bytes that are left.
template <class Word>
__device__ bool copy_if_aligned(const GatherPiece& piece) {
  if ((reinterpret_cast<std::uintptr_t>(piece.from) | reinterpret_cast<std::uintptr_t>(piece.to)) %
          sizeof(Word) !=
      0)
    return false;
  const std::uint32_t whole = piece.size_bytes / sizeof(Word) * sizeof(Word);
  copy_elements<Word>(piece.from, piece.to, whole);
  if (whole + threadIdx.x < piece.size_bytes)
    piece.to[whole + threadIdx.x] = piece.from[whole + threadIdx.x];
  return true;
}

template <class Integer>
__device__ void widen_if(DType dtype, const GatherPiece& piece) {
  if (piece.stored == dtype)
    copy_elements<Integer, std::int64_t>(piece.from, piece.to, piece.size_bytes);
}

void check_gather(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw CudaError(std::string(action) + " failed: " + cudaGetErrorString(status) + ".");
}

}  // namespace

/// A block owns every gridDim.x-th piece, and a thread elements of it.
__global__ void __launch_bounds__(kGatherThreads)
    gather_kernel(const GatherPiece* pieces, std::size_t count) {
  for (std::size_t i = blockIdx.x; i < count; i += gridDim.x) {
    const GatherPiece piece = pieces[i];
    if (piece.widens) {
      widen_if<std::uint8_t>(DType::uint8, piece);
      widen_if<std::int8_t>(DType::int8, piece);
      widen_if<std::uint16_t>(DType::uint16, piece);
      widen_if<std::int16_t>(DType::int16, piece);
      widen_if<std::uint32_t>(DType::uint32, piece);
      widen_if<std::int32_t>(DType::int32, piece);
    } else if (!copy_if_aligned<uint4>(piece) && !copy_if_aligned<std::uint32_t>(piece)) {
      copy_if_aligned<std::uint8_t>(piece);
    }
  }
}

void pin_for_kernels(std::span<std::byte> memory, bool is_read_only) {
  const unsigned flags = cudaHostRegisterMapped | (is_read_only ? cudaHostRegisterReadOnly : 0);
  check_gather(cudaHostRegister(memory.data(), memory.size(), flags), "pinning");
  void* seen = nullptr;
  if (cudaHostGetDevicePointer(&seen, memory.data(), 0) == cudaSuccess && seen == memory.data())
    return;
  cudaHostUnregister(memory.data());
  check_gather(cudaErrorNotSupported, "reading host memory at its own address");
}

void gather_on_gpu(std::span<const GatherPiece> pieces, Stream stream) {
  const auto blocks = static_cast<unsigned>(std::min(pieces.size(), kGatherBlocks));
  const GatherPiece* first = pieces.data();
  std::size_t count = pieces.size();
  void* arguments[] = {static_cast<void*>(&first), &count};
  check_gather(cudaLaunchKernel(reinterpret_cast<const void*>(gather_kernel), blocks,
                                kGatherThreads, arguments, 0, stream),
               "starting the kernel that reads host memory");
}

}  // namespace pinfeed::detail
