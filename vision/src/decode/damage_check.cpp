#include "decode/damage_check.hpp"

#include <atomic>

#include <pinfeed/detail/png_checks.hpp>

#include "decode/jpeg/scan_marker.hpp"
#include "decode/passed_files.hpp"
#include "decode/png/png_rows.hpp"

namespace pinfeed::vision::detail {
namespace {

/// That is 16 MiB, of which only the pages in use are taken.
constexpr std::size_t kRememberedPngs = std::size_t{1} << 22;

std::atomic<std::size_t> checked_pngs = 0;

CheckedFile check_jpeg(FileBytes file, const Decoder& decoder) {
  const FileBytes scan = file.from(decoder.jpeg.scan_begin);
  const std::size_t marker = find_scan_marker(scan.data(), scan.size());
  if (!scan.has_text(marker, "\xff\xd9")) return {file, {Route::rejected}};
  if (marker + 2 == scan.size()) return {file, decoder};
  const FileBytes first = file.part(0, decoder.jpeg.scan_begin + marker + 2);
  return {first, choose_decoder(first)};
}

/// Correct CRCs do not rule out an encoder's own mistakes.
bool is_sound_png(FileBytes file) {
  ++checked_pngs;
  return has_sound_chunks(file) && PngRows::inflate(file).has_value();
}

PassedFiles& sound_pngs() {
  // It is never destroyed, since a data set's own threads may still read files at exit.
  static auto* const files = new PassedFiles(&is_sound_png, kRememberedPngs);
  return *files;
}

}  // namespace

void share_png_checks() { sound_pngs(); }

std::size_t count_png_checks() noexcept { return checked_pngs; }

CheckedFile check_for_damage(FileBytes file, const Decoder& decoder) {
  if (decoder.route != Route::gpu) return {file, decoder};
  if (!decoder.has_png()) return check_jpeg(file, decoder);
  return {file, sound_pngs().passes(file) ? decoder : Decoder{Route::rejected}};
}

}  // namespace pinfeed::vision::detail
