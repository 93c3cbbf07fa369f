#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/detail/unsupported_image.hpp>
#include <pinfeed/vision/image.hpp>

#include "program/picture.hpp"

// Every function here throws a SampleError that gives the cause, but not the file's name.

namespace pinfeed::vision::detail {

using pinfeed::detail::limit_option;

/// An encoded file, or a part of one.
class FileBytes {
 public:
  FileBytes() = default;
  FileBytes(const std::uint8_t* data, std::size_t size) noexcept : data_(data), size_(size) {}
  explicit FileBytes(std::span<const std::byte> bytes) noexcept
      : FileBytes(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()) {}
  explicit FileBytes(std::string_view text) noexcept : FileBytes(std::as_bytes(std::span(text))) {}

  const std::uint8_t* data() const noexcept { return data_; }
  std::size_t size() const noexcept { return size_; }
  std::string_view text() const noexcept { return {reinterpret_cast<const char*>(data_), size_}; }

  bool holds(std::size_t offset, std::size_t count) const noexcept {
    return offset <= size_ && count <= size_ - offset;
  }
  bool has_text(std::size_t offset, std::string_view text) const noexcept {
    return holds(offset, text.size()) &&
           std::string_view(reinterpret_cast<const char*>(data_ + offset), text.size()) == text;
  }

  /// These report a read past the end as a truncated file.
  FileBytes part(std::size_t offset, std::size_t count) const {
    if (!holds(offset, count)) truncated();
    return {data_ + offset, count};
  }
  FileBytes from(std::size_t offset) const { return part(offset, size_ - offset); }
  unsigned u8(std::size_t offset) const { return *part(offset, 1).data_; }
  unsigned be16(std::size_t offset) const { return u8(offset) << 8 | u8(offset + 1); }
  unsigned le16(std::size_t offset) const { return u8(offset) | u8(offset + 1) << 8; }
  unsigned be32(std::size_t offset) const { return be16(offset) << 16 | be16(offset + 2); }
  unsigned le32(std::size_t offset) const { return le16(offset) | le16(offset + 2) << 16; }

  [[noreturn]] void truncated() const;

 private:
  const std::uint8_t* data_ = nullptr;
  std::size_t size_ = 0;
};

struct Codec;

struct ImageHeader {
  const Codec* codec = nullptr;
  /// As stored.
  Size size;
  /// What is still to be applied, as EXIF counts.
  std::uint8_t orientation = 1;
};

struct Codec {
  bool (*recognises)(FileBytes file);
  /// Applies the limits, and takes no memory for pixels.
  ImageHeader (*read_header)(FileBytes file, const DecodeOptions& options);
  /// Decodes at least `wanted`. Whether the file is accepted does not depend on that.
  Picture (*decode)(FileBytes file, const ImageHeader& header, Rect wanted, Scratch<Pixel>& memory);
};

extern const Codec kJpegCodec, kPngCodec, kWebpCodec, kBmpCodec, kGifCodec, kPnmCodec, kTiffCodec,
    kPsdCodec, kTgaCodec;

/// Chooses the codec by the bytes.
ImageHeader read_image_header(FileBytes file, const DecodeOptions& options);

void check_file_bytes(std::size_t bytes, const DecodeOptions& options);
void check_header_bytes(std::size_t bytes, const DecodeOptions& options);
Size checked_size(std::int64_t width, std::int64_t height, const DecodeOptions& options);
/// For a file of 16-bit grey.
void check_deep_grey(std::string_view format, const DecodeOptions& options);

[[noreturn]] void refuse_damaged(std::string_view format, std::string_view cause);
[[noreturn]] void refuse_unsupported(std::string_view format, std::string_view feature);

}  // namespace pinfeed::vision::detail
