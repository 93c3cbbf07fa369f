#include "decode/codec.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>

namespace pinfeed::vision::detail {
namespace {

/// What is often found under an image's name.
std::string_view guess_content(FileBytes file) {
  if (file.has_text(0, "version https://git-lfs")) return "a Git LFS pointer: run git lfs pull";
  if (file.has_text(0, "<")) return "a web page or other markup, as a failed download leaves";
  if (file.has_text(4, "ftyp")) return "AVIF, HEIC or a video: convert it to JPEG or PNG";
  return {};
}

[[noreturn]] void refuse_unknown(FileBytes file) {
  if (file.size() == 0) throw SampleError("the file is empty.");
  std::string start;
  for (std::size_t i = 0; i < std::min<std::size_t>(file.size(), 8); ++i) {
    start += fmt::format(" {:02x}", file.u8(i));
  }
  const std::string_view guess = guess_content(file);
  throw UnsupportedImage(
      fmt::format("the file is not a JPEG, PNG, WebP, BMP, GIF, PNM, TIFF, PSD or TGA image: it "
                  "begins with{}.{}",
                  start, guess.empty() ? "" : fmt::format("\n  It looks like {}.", guess)));
}

/// Both in bytes where rounding would show them as equal.
std::string past_limit(std::size_t bytes, std::size_t limit) {
  const std::string found = pinfeed::detail::format_bytes(bytes);
  const std::string allowed = pinfeed::detail::format_bytes(limit);
  return found == allowed ? fmt::format("{} B, and the limit is {} B", bytes, limit)
                          : fmt::format("{}, and the limit is {}", found, allowed);
}

}  // namespace

void FileBytes::truncated() const {
  throw SampleError(
      fmt::format("the file is truncated: it ends after {} bytes, before its image does.", size_));
}

ImageHeader read_image_header(FileBytes file, const DecodeOptions& options) {
  // TGA is last, since it has no signature.
  for (const Codec* codec : {&kJpegCodec, &kPngCodec, &kWebpCodec, &kBmpCodec, &kGifCodec,
                             &kPnmCodec, &kTiffCodec, &kPsdCodec, &kTgaCodec}) {
    if (!codec->recognises(file)) continue;
    ImageHeader header = codec->read_header(file, options);
    header.codec = codec;
    return header;
  }
  refuse_unknown(file);
}

void check_file_bytes(std::size_t bytes, const DecodeOptions& options) {
  if (bytes == 0) refuse_unknown({});
  if (bytes <= options.max_file_bytes) return;
  throw SampleError(fmt::format("the file has {}.\n  To load it, raise {}.",
                                past_limit(bytes, options.max_file_bytes),
                                limit_option("max_file_bytes")));
}

void check_header_bytes(std::size_t bytes, const DecodeOptions& options) {
  if (bytes <= options.max_header_bytes) return;
  throw SampleError(fmt::format("the file's header has at least {}.\n  To load it, raise {}.",
                                past_limit(bytes, options.max_header_bytes),
                                limit_option("max_header_bytes")));
}

Size checked_size(std::int64_t width, std::int64_t height, const DecodeOptions& options) {
  if (std::min(width, height) < 1 || std::max(width, height) > kMaxSide) {
    throw SampleError(fmt::format("the image is {} x {}, and a side must be 1 to {} pixels.", width,
                                  height, kMaxSide));
  }
  const Size size(static_cast<int>(height), static_cast<int>(width));
  if (pixel_count(size) > options.max_pixels) {
    throw SampleError(fmt::format(
        "the image has {} x {} = {} pixels, and the limit is {}.\n  To load it, raise {}.", width,
        height, pixel_count(size), options.max_pixels, limit_option("max_pixels")));
  }
  return size;
}

void check_deep_grey(std::string_view format, const DecodeOptions& options) {
  if (options.refuse_deep_grey) refuse_unsupported(format, "16-bit grey");
}

void refuse_damaged(std::string_view format, std::string_view cause) {
  throw SampleError(
      fmt::format("the {} file is damaged: {}.", format, pinfeed::detail::printable(cause)));
}

void refuse_unsupported(std::string_view format, std::string_view feature) {
  throw UnsupportedImage(fmt::format(
      "the {} file uses {}, which is not supported.\n  Convert it to an 8-bit JPEG or a PNG.",
      format, pinfeed::detail::printable(feature)));
}

}  // namespace pinfeed::vision::detail
