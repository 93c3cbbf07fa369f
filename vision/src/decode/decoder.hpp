#pragma once

#include <cstdint>

#include "decode/codec.hpp"
#include "decode/jpeg/jpeg_header.hpp"
#include "decode/png/png_chunks.hpp"

namespace pinfeed::vision::detail {

/// The GPU, or the reason for the CPU. In the order of kDecodeCounts.
enum class Route : std::uint32_t {
  gpu,
  format,
  progressive,
  chain,
  rejected,
  setting,
  video,
  uncounted
};

/// Who decodes a file.
struct Decoder {
  Route route = Route::uncounted;
  // For the route `gpu`, one of these.
  gpu::JpegHeader jpeg{};
  PngLayout png{};

  bool has_png() const noexcept { return png.width > 0; }
};

inline Decoder choose_decoder(FileBytes file) {
  const auto bytes = std::as_bytes(std::span(file.data(), file.size()));
  if (const auto jpeg = gpu::read_covered_header(bytes)) return {Route::gpu, *jpeg};
  if (const auto png = read_layout_for_kernels(file)) return {Route::gpu, {}, *png};
  return {gpu::is_progressive_jpeg(bytes) ? Route::progressive : Route::format};
}

}  // namespace pinfeed::vision::detail
