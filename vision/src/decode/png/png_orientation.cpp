#include "decode/png/png_orientation.hpp"

#include <zlib.h>

#include <array>
#include <charconv>
#include <memory>
#include <new>
#include <optional>
#include <string>

#include "decode/orientation_tags.hpp"
#include "decode/png/png_chunk.hpp"

namespace pinfeed::vision::detail {
namespace {

/// What follows the `count`th `separator`, or nothing.
std::string_view after_separators(std::string_view text, char separator, int count) {
  for (; count > 0; --count) {
    const std::size_t at = text.find(separator);
    if (at == std::string_view::npos) return {};
    text.remove_prefix(at + 1);
  }
  return text;
}

/// Empty if it is damaged.
std::string inflate_png_text(std::string_view packed, const DecodeOptions& options) {
  z_stream stream{};
  if (inflateInit(&stream) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> end(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
  stream.avail_in = static_cast<uInt>(packed.size());
  std::string text;
  std::array<char, 16384> piece{};
  for (int status = Z_OK; status == Z_OK;) {
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    status = inflate(&stream, Z_NO_FLUSH);
    if (status == Z_DATA_ERROR) return {};
    check_header_bytes(stream.total_out, options);
    text.append(piece.data(), piece.size() - stream.avail_out);
  }
  return text;
}

/// A tEXt, zTXt or iTXt chunk.
struct PngText {
  std::string_view kind;
  std::string_view body;

  std::string_view key() const { return body.substr(0, body.find('\0')); }

  std::string value(const DecodeOptions& options) const {
    const std::string_view rest = after_separators(body, '\0', 1);
    if (kind == "tEXt") return std::string(rest);
    if (rest.size() < 2) return {};
    if (kind == "zTXt") return inflate_png_text(rest.substr(1), options);
    // Whether and how it is packed, a language and a translated key come first.
    const std::string_view text = after_separators(rest.substr(2), '\0', 2);
    return rest[0] != 0 ? inflate_png_text(text, options) : std::string(text);
  }
};

/// ImageMagick's and ExifTool's form: three lines of heading, then lines of hexadecimal digits.
std::string bytes_of_raw_profile(std::string_view profile) {
  std::string digits(after_separators(profile, '\n', 3));
  std::erase_if(digits, [](unsigned char letter) { return letter <= ' '; });
  std::string bytes;
  for (std::size_t at = 0; at + 2 <= digits.size(); at += 2) {
    unsigned char byte = 0;
    std::from_chars(&digits[at], &digits[at + 2], byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace

std::uint8_t read_png_orientation(FileBytes file, const DecodeOptions& options) {
  // Of each kind the last counts, up to an animation's second frame.
  std::optional<std::string_view> exif;
  PngText profile;
  PngText xmp;
  bool has_pixels = false;
  for (PngChunk chunk(file); chunk && chunk.has_data(); chunk = chunk.next()) {
    has_pixels = has_pixels || chunk.is("IDAT");
    if (chunk.is("IEND") || (chunk.is("fcTL") && has_pixels)) break;
    if (chunk.is("eXIf")) exif = chunk.data().text();
    const PngText text{chunk.name(), chunk.data().text()};
    if (text.kind != "tEXt" && text.kind != "zTXt" && text.kind != "iTXt") continue;
    if (text.kind == "tEXt" && text.key() == "exif") exif = after_separators(text.body, '\0', 1);
    if (text.key() == "Raw profile type exif") profile = text;
    if (text.key() == "XML:com.adobe.xmp") xmp = text;
  }
  const std::string from_profile = exif ? "" : bytes_of_raw_profile(profile.value(options));
  return orientation_in(FileBytes(exif.value_or(from_profile)), FileBytes(xmp.value(options)));
}

}  // namespace pinfeed::vision::detail
