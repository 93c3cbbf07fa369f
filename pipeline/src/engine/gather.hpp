#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <pinfeed/device.hpp>
#include <pinfeed/dtype.hpp>

// Copies that the GPU makes by itself, from many places in pinned host memory.

namespace pinfeed::detail {

struct GatherPiece {
  /// A block of the kernel has this much on its way over the bus at once.
  static constexpr std::size_t kMostBytes = std::size_t{64} << 10;

  const std::byte* from;
  std::byte* to;
  std::uint32_t size_bytes;
  DType stored;
  /// Whether each integer becomes an int64.
  bool widens;
};

/// Adds the pieces of one copy_widened().
void add_pieces(std::span<const std::byte> from, DType stored, std::span<std::byte> to,
                std::vector<GatherPiece>& pieces);

/// Lets kernels on the current device read `memory` at its own address. Throws CudaError.
void pin_for_kernels(std::span<std::byte> memory, bool is_read_only);

/// `pieces` are in device memory. Throws CudaError.
void gather_on_gpu(std::span<const GatherPiece> pieces, Stream stream);

/// For a simulated GPU.
void gather_on_host(std::span<const GatherPiece> pieces);

}  // namespace pinfeed::detail
