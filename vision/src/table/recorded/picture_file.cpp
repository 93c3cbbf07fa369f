#include "table/recorded/picture_file.hpp"

#include <cstring>

#include <pinfeed/error.hpp>

#include "decode/damage_check.hpp"
#include "decode/named_errors.hpp"
#include "table/table_writer.hpp"

namespace pinfeed::vision::detail {
namespace {

/// Beyond this, a process decodes a file again rather than keep its pixels.
constexpr std::size_t kMostHeldBytes = std::size_t{256} << 20;

/// Of its picture, or 0 for a kind that libraries read in different ways.
int channels_of(FileBytes file, const Decoder& decoder) {
  if (!decoder.has_png()) return decoder.jpeg.component_count;
  const PngLayout& png = decoder.png;
  const auto may_have = [head = file.text().substr(0, png.stream_at)](std::string_view chunk) {
    return head.find(chunk) != std::string_view::npos;
  };
  if (png.sample_bits != 8 || may_have("acTL")) return 0;
  if (png.colour == PngColour::palette && may_have("tRNS")) return 0;
  return png.colour == PngColour::grey ? 1 : 3;
}

}  // namespace

std::unique_ptr<PictureFile> PictureFile::if_sound(FileBytes file, std::string name) {
  try {
    const Decoder chosen = choose_decoder(file);
    const int channels = chosen.route == Route::gpu ? channels_of(file, chosen) : 0;
    if (channels == 0) return nullptr;
    const auto [bytes, decoder] = check_for_damage(file, chosen);
    if (decoder.route != Route::gpu) return nullptr;
    return std::make_unique<PictureFile>(bytes, std::move(name), decoder, channels);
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
    const std::size_t pixel_bytes = pixel_count(size()) * sizeof(Pixel);
    if (HeldBytes::total() + pixel_bytes > kMostHeldBytes)
      return table.add_file(bytes_, header_, decoder_, name_);
    pixels_ = on_file_named(name_, [&] {
      return header_.codec->decode(bytes_, header_, whole_rect(size()), pixel_memory_);
    });
    held_.add(pixel_bytes);
  }
  return table.add_pixels(pixels_, Route::uncounted);
}

}  // namespace pinfeed::vision::detail
