#include "decode/png/png_mask.hpp"

#include <fmt/core.h>

#include <pinfeed/error.hpp>

#include "decode/png/libpng_reader.hpp"
#include "decode/png/png_rows.hpp"

namespace pinfeed::vision::detail {
namespace {

[[noreturn]] void refuse_mask(std::string_view cause) {
  throw SampleError(fmt::format(
      "the mask {}.\n  Save its class numbers, from 0 to 255, as a palette or 8-bit grey PNG.",
      cause));
}

/// Leaves one byte of each pixel, if that is all that the pixel says.
void keep_classes(Image& mask, std::size_t channels, std::size_t sample_bytes) {
  const std::size_t count = pixel_count({mask.height, mask.width});
  const bool has_alpha = channels % 2 == 0;
  const unsigned opaque = sample_bytes == 2 ? 0xffff : 0xff;
  for (std::size_t i = 0; i < count; ++i) {
    const auto sample = [&](std::size_t channel) -> unsigned {
      const std::uint8_t* at = &mask.pixels[(i * channels + channel) * sample_bytes];
      return sample_bytes == 2 ? at[0] << 8 | at[1] : at[0];
    };
    const unsigned level = sample(0);
    if (channels >= 3 && (sample(1) != level || sample(2) != level))
      refuse_mask(fmt::format("has colours, such as ({}, {}, {})", level, sample(1), sample(2)));
    if (has_alpha && sample(channels - 1) != opaque) refuse_mask("has alpha that is not opaque");
    if (level > 0xff) refuse_mask(fmt::format("is a 16-bit PNG that holds {}", level));
    mask.pixels[i] = static_cast<std::uint8_t>(level);
  }
  mask.pixels.resize(count);
}

/// As read_samples_with_libpng().
std::vector<std::uint8_t> read_samples(const PngRows& rows, Size size) {
  const std::size_t row_bytes = static_cast<std::size_t>(size.width) * rows.layout().unit_bytes();
  std::vector<std::uint8_t> samples;
  samples.reserve(row_bytes * size.height);
  rows.unfilter(whole_rect(size), [&](int /*y*/, const std::uint8_t* row) {
    samples.insert(samples.end(), row, row + row_bytes);
  });
  return samples;
}

bool has_scaled_levels(const PngLayout& kind) {
  return kind.colour == PngColour::grey && (kind.sample_bits == 2 || kind.sample_bits == 4);
}

Picture decode_mask_pixels(FileBytes file, const ImageHeader& header, Rect /*wanted*/,
                           Scratch<Pixel>& memory) {
  return to_picture(decode_png_indices(file, header.size), memory);
}

}  // namespace

Image decode_png_indices(FileBytes file, Size size) {
  const PngLayout kind{.colour = static_cast<PngColour>(file.u8(25)),
                       .sample_bits = static_cast<std::uint8_t>(file.u8(24))};
  if (has_scaled_levels(kind) && libpng_accepts_header(file)) {
    refuse_mask(
        fmt::format("is a PNG of {}-bit grey, whose levels some programs scale", kind.sample_bits));
  }
  const std::optional<PngRows> rows = PngRows::inflate(file);
  Image mask{size.width, size.height, 1,
             rows ? read_samples(*rows, size) : read_samples_with_libpng(file, size)};
  if (kind.unit_bytes() > 1) keep_classes(mask, kind.channels(), kind.sample_bytes());
  return mask;
}

const Codec kMaskCodec{nullptr, nullptr, decode_mask_pixels};

std::optional<MaskFile> MaskFile::for_kernels(FileBytes file) {
  std::optional<PngLayout> layout = read_layout_for_kernels(file);
  if (!layout || layout->unit_bytes() > 1 || has_scaled_levels(*layout)) return {};
  layout->colour = PngColour::palette;
  layout->palette_at = 0;
  return MaskFile{file, *layout};
}

}  // namespace pinfeed::vision::detail
