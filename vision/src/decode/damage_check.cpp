#include "decode/damage_check.hpp"

#include "decode/jpeg/scan_marker.hpp"
#include "decode/png/png_chunks.hpp"
#include "decode/png/sound_pngs.hpp"

namespace pinfeed::vision::detail {
namespace {

CheckedFile check_jpeg(FileBytes file, const Decoder& decoder) {
  const FileBytes scan = file.from(decoder.jpeg.scan_begin);
  const std::size_t marker = find_scan_marker(scan.data(), scan.size());
  if (!scan.has_text(marker, "\xff\xd9")) return {file, {Route::rejected}};
  if (marker + 2 == scan.size()) return {file, decoder};
  const FileBytes first = file.part(0, decoder.jpeg.scan_begin + marker + 2);
  return {first, choose_decoder(first)};
}

}  // namespace

CheckedFile check_for_damage(FileBytes file, FileCheck check) {
  const Decoder decoder = choose_decoder(file);
  if (decoder.route != Route::gpu || check == FileCheck::none) return {file, decoder};
  if (!decoder.has_png()) return check_jpeg(file, decoder);
  const bool is_sound =
      has_sound_chunks(file) && (check == FileCheck::quick || has_sound_stream(file));
  return {file, is_sound ? decoder : Decoder{Route::rejected}};
}

}  // namespace pinfeed::vision::detail
