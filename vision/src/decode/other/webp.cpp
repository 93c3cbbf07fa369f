#include <webp/decode.h>
#include <webp/demux.h>

#include <cstring>
#include <memory>

#include "decode/codec.hpp"
#include "decode/orientation_tags.hpp"

namespace pinfeed::vision::detail {
namespace {

WebPBitstreamFeatures webp_features(FileBytes file) {
  if (!file.holds(8, file.le32(4))) file.truncated();
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(file.data(), file.size(), &features) != VP8_STATUS_OK) {
    refuse_damaged("WebP", "its header cannot be read");
  }
  return features;
}

/// As in Pillow, libwebp chooses the chunks: the first of each kind, if the header announces it.
std::uint8_t read_webp_orientation(FileBytes file) {
  const WebPData data{file.data(), file.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemux(&data),
                                                                        WebPDemuxDelete);
  const auto find = [&](const char* name) {
    WebPChunkIterator found{};
    if (!chunks || WebPDemuxGetChunk(chunks.get(), name, 1, &found) == 0) return FileBytes();
    const FileBytes bytes(found.chunk.bytes, found.chunk.size);
    WebPDemuxReleaseChunkIterator(&found);
    return bytes;
  };
  return orientation_in(find("EXIF"), find("XMP "));
}

ImageHeader read_webp_header(FileBytes file, const DecodeOptions& options) {
  const WebPBitstreamFeatures features = webp_features(file);
  ImageHeader header{.size = checked_size(features.width, features.height, options)};

  bool in_header = true;
  for (std::size_t at = 12; file.holds(at, 8) && in_header;) {
    check_header_bytes(at, options);
    const std::size_t length = file.le32(at + 4);
    for (const char* pixels : {"VP8 ", "VP8L", "ALPH", "ANMF"}) {
      if (file.has_text(at, pixels)) in_header = false;
    }
    at += 8 + length + length % 2;
  }
  if (options.exif_orientation) header.orientation = read_webp_orientation(file);
  return header;
}

bool decode_first_webp_frame(FileBytes file, const Picture& raster) {
  const WebPData data{file.data(), file.size()};
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo info{};
  std::uint8_t* canvas = nullptr;
  int timestamp = 0;
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &info) == 0 ||
      std::size_t{info.canvas_width} * info.canvas_height != pixel_count(raster.size) ||
      WebPAnimDecoderGetNext(decoder.get(), &canvas, &timestamp) == 0) {
    return false;
  }
  std::memcpy(raster.pixels, canvas, pixel_count(raster.size) * sizeof(Pixel));
  return true;
}

bool decode_still_webp(FileBytes file, const Picture& raster) {
  return WebPDecodeRGBAInto(file.data(), file.size(),
                            reinterpret_cast<std::uint8_t*>(raster.pixels),
                            pixel_count(raster.size) * sizeof(Pixel),
                            raster.size.width * static_cast<int>(sizeof(Pixel))) != nullptr;
}

Picture decode_webp(FileBytes file, const ImageHeader& header, Rect /*wanted*/,
                    Scratch<Pixel>& memory) {
  const Picture raster = Picture::allocate(header.size, memory);
  const bool animated = webp_features(file).has_animation != 0;
  if (!(animated ? decode_first_webp_frame(file, raster) : decode_still_webp(file, raster))) {
    refuse_damaged("WebP", "its pixels cannot be decoded");
  }
  return raster;
}

}  // namespace

const Codec kWebpCodec{
    [](FileBytes file) { return file.has_text(0, "RIFF") && file.has_text(8, "WEBP"); },
    read_webp_header,
    decode_webp,
};

}  // namespace pinfeed::vision::detail
