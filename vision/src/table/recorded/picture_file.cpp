#include "table/recorded/picture_file.hpp"

#include <libdeflate.h>

#include <cstring>

#include <pinfeed/error.hpp>

#include "decode/jpeg/scan_marker.hpp"
#include "decode/named_errors.hpp"
#include "table/table_writer.hpp"

namespace pinfeed::vision::detail {
namespace {

/// Whether every chunk is whole and has its checksum, and the pixels lie in one run of them.
bool has_sound_chunks(FileBytes png) {
  int runs_of_pixels = 0;
  bool follows_pixels = false;
  for (std::size_t at = 8;;) {
    const FileBytes chunk = png.part(at + 4, std::size_t{4} + png.be32(at));
    at += 4 + chunk.size() + 4;
    if (libdeflate_crc32(0, chunk.data(), chunk.size()) != png.be32(at - 4)) return false;
    if (chunk.has_text(0, "IEND")) return runs_of_pixels == 1;
    const bool has_pixels = chunk.has_text(0, "IDAT");
    const bool is_critical = (chunk.u8(0) & 0x20) == 0;
    // libpng refuses what it does not know, where Pillow reads on.
    if (is_critical && !has_pixels && chunk.data() != png.data() + 12) return false;
    if (chunk.has_text(0, "acTL")) return false;
    runs_of_pixels += has_pixels && !follows_pixels ? 1 : 0;
    follows_pixels = has_pixels;
  }
}

std::unique_ptr<PictureFile> sound_png(FileBytes file, std::string name) {
  constexpr unsigned kGrey = 0;
  constexpr unsigned kRgb = 2;
  const unsigned type = file.u8(25);
  const bool has_known_methods = file.be16(26) == 0 && file.u8(28) <= 1;
  if (file.be32(8) != 13 || file.u8(24) != 8 || (type != kGrey && type != kRgb) ||
      !has_known_methods || !has_sound_chunks(file)) {
    return nullptr;
  }
  return std::make_unique<PictureFile>(file, std::move(name), choose_decoder(file),
                                       type == kRgb ? 3 : 1);
}

/// libjpeg reads past any damage in a baseline scan but a marker.
std::unique_ptr<PictureFile> sound_jpeg(FileBytes file, std::string name) {
  constexpr unsigned kEndOfImage = 0xd9;
  Decoder decoder = choose_decoder(file);
  if (decoder.route != Route::gpu) return nullptr;
  const FileBytes scan = file.from(decoder.jpeg.scan_begin);
  const std::size_t end = find_scan_marker(scan.data(), scan.size());
  if (scan.u8(end + 1) != kEndOfImage) return nullptr;
  if (end + 2 < scan.size()) {
    // Such as a phone's second picture, which the kernels would take for damage.
    file = file.part(0, decoder.jpeg.scan_begin + end + 2);
    decoder = choose_decoder(file);
    if (decoder.route != Route::gpu) return nullptr;
  }
  return std::make_unique<PictureFile>(file, std::move(name), decoder,
                                       decoder.jpeg.component_count);
}

}  // namespace

std::unique_ptr<PictureFile> PictureFile::if_sound(FileBytes file, std::string name) {
  try {
    if (kJpegCodec.recognises(file)) return sound_jpeg(file, std::move(name));
    return kPngCodec.recognises(file) ? sound_png(file, std::move(name)) : nullptr;
  } catch (const SampleError&) {
    return nullptr;
  }
}

PictureFile::PictureFile(FileBytes file, std::string name, const Decoder& decoder, int channels)
    : name_(std::move(name)),
      header_(read_image_header(file, {})),
      decoder_(decoder),
      channels_(channels) {
  memory_ = std::make_unique_for_overwrite<std::uint8_t[]>(file.size());
  std::memcpy(memory_.get(), file.data(), file.size());
  bytes_ = {memory_.get(), file.size()};
  held_.add(file.size());
}

int PictureFile::exif_orientation() const {
  return read_image_header(bytes_, {.exif_orientation = true}).orientation;
}

Input PictureFile::add_to(TableWriter& table, bool is_for_gpu) {
  if (is_for_gpu || !was_decoded_.exchange(true))
    return table.add_file(bytes_, header_, decoder_, name_);
  const std::lock_guard lock(decoding_);
  if (pixels_.pixels == nullptr) {
    pixels_ = on_file_named(name_, [&] {
      return header_.codec->decode(bytes_, header_, whole_rect(size()), pixel_memory_);
    });
    held_.add(pixel_count(size()) * sizeof(Pixel));
  }
  return table.add_pixels(pixels_, Route::uncounted);
}

}  // namespace pinfeed::vision::detail
