#include "decode/damage_check.hpp"

#include <atomic>

#include <pinfeed/detail/png_checks.hpp>

#include "decode/jpeg/scan_marker.hpp"
#include "decode/png/png_rows.hpp"

namespace pinfeed::vision::detail {
namespace {

/// A data set may open its files on threads of its own.
std::atomic<bool> inflates_pngs = false;
std::atomic<bool> has_found_broken_stream = false;

CheckedFile check_jpeg(FileBytes file, const Decoder& decoder) {
  const FileBytes scan = file.from(decoder.jpeg.scan_begin);
  const std::size_t marker = find_scan_marker(scan.data(), scan.size());
  if (!scan.has_text(marker, "\xff\xd9")) return {file, {Route::rejected}};
  if (marker + 2 == scan.size()) return {file, decoder};
  const FileBytes first = file.part(0, decoder.jpeg.scan_begin + marker + 2);
  return {first, choose_decoder(first)};
}

bool has_broken_stream(FileBytes file) {
  if (!inflates_pngs || PngRows::inflate(file)) return false;
  has_found_broken_stream = true;
  return true;
}

}  // namespace

void begin_full_png_checks() noexcept { inflates_pngs = true; }

bool end_full_png_checks() noexcept {
  inflates_pngs = false;
  return has_found_broken_stream.exchange(false);
}

CheckedFile check_for_damage(FileBytes file) {
  const Decoder decoder = choose_decoder(file);
  if (decoder.route != Route::gpu) return {file, decoder};
  if (!decoder.has_png()) return check_jpeg(file, decoder);
  const bool is_sound = has_sound_chunks(file) && !has_broken_stream(file);
  return {file, is_sound ? decoder : Decoder{Route::rejected}};
}

}  // namespace pinfeed::vision::detail
