#include "cpu/field_writer.hpp"

#include <cstring>
#include <utility>

#include "cpu/pixel_loops.hpp"

namespace pinfeed::vision::detail {
namespace {

/// `convert` takes a channel and a level.
template <class T, class Convert>
void write_converted(const Raster& image, int channels, bool channels_last, T* out,
                     Convert convert) {
  const std::size_t width = image.size.width;
  const std::size_t channel_step = channels_last ? 1 : pixel_count(image.size);
  const std::size_t pixel_step = channels_last ? channels : 1;
  for (int y = 0; y < image.size.height; ++y) {
    const Pixel* row = image.at(0, y);
    for (std::size_t x = 0; x < width; ++x, out += pixel_step) {
      const Pixel pixel = row[x];
      out[0] = convert(0, channel_of(pixel, 0));
      if (channels == 1) continue;
      out[channel_step] = convert(1, channel_of(pixel, 1));
      out[2 * channel_step] = convert(2, channel_of(pixel, 2));
    }
  }
}

constexpr auto kKeepLevel = [](int /*channel*/, std::uint8_t level) { return level; };

}  // namespace

void write_interleaved(const Raster& image, int channels, std::uint8_t* out) {
  if (channels == 1) return write_converted(image, 1, true, out, kKeepLevel);
  const int last = image.size.width - 1;
  for (int y = 0; y < image.size.height; ++y, out += 3) {
    const Pixel* row = image.at(0, y);
    // The next pixel overwrites the fourth byte.
    for (int x = 0; x < last; ++x, out += 3) std::memcpy(out, row + x, 4);
    std::memcpy(out, row + last, 3);
  }
}

FieldWriter::FieldWriter(ViewFormat format)
    : format_(std::move(format)),
      levels_(levels_of(format_)),
      elements_(ElementFormat::of(format_)) {}

void FieldWriter::write(const Raster& image, std::span<const Erasure> erasures,
                        std::byte* out) const {
  convert(image, out);
  for (const Erasure& erasure : erasures) {
    for (int pixel = 0; pixel < erasure.pixels(); ++pixel) erasure.write(pixel, elements_, out);
  }
}

void FieldWriter::convert(const Raster& image, std::byte* out) const {
  const int channels = format_.channels;
  const bool channels_last = format_.channels_last && channels > 1;
  const auto look_up = [this](int channel, std::uint8_t level) { return levels_[channel][level]; };
  if (format_.dtype == DType::uint8) {
    auto* bytes = reinterpret_cast<std::uint8_t*>(out);
    if (channels_last) return write_interleaved(image, channels, bytes);
    write_converted(image, channels, false, bytes, kKeepLevel);
  } else if (format_.dtype != DType::float32) {
    write_converted(image, channels, channels_last, reinterpret_cast<std::uint16_t*>(out), look_up);
  } else if (channels_last || format_.by_reciprocal) {
    write_converted(image, channels, channels_last, reinterpret_cast<std::uint32_t*>(out), look_up);
  } else {
    for (int channel = 0; channel < channels; ++channel) {
      normalise_plane(image, channel, format_.mean[channel], format_.std[channel],
                      reinterpret_cast<float*>(out) + channel * pixel_count(image.size));
    }
  }
}

}  // namespace pinfeed::vision::detail
