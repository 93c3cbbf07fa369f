#pragma once

#include <algorithm>
#include <string_view>

#include "decode/codec.hpp"
#include "decode/png/png_layout.hpp"

namespace pinfeed::vision::detail {

/// A place in the walk over a PNG's chunks. The file may end anywhere.
class PngChunk {
 public:
  static constexpr std::size_t kSignatureBytes = 8;
  /// The length and the name.
  static constexpr std::size_t kHeadBytes = 8;

  explicit PngChunk(FileBytes file, std::size_t at = kSignatureBytes) : file_(file), at_(at) {}

  /// False once the file has ended. Only is() may be asked then.
  explicit operator bool() const { return file_.holds(at_, kHeadBytes); }
  bool is(std::string_view name) const { return file_.has_text(at_ + 4, name); }
  std::string_view name() const { return file_.part(at_ + 4, 4).text(); }
  bool is_critical() const { return (name()[0] & kLowerCase) == 0; }
  /// Four letters, of which the third is a capital.
  bool has_valid_name() const {
    const auto is_letter = [](char c) {
      return (c | kLowerCase) >= 'a' && (c | kLowerCase) <= 'z';
    };
    return std::ranges::all_of(name(), is_letter) && (name()[2] & kLowerCase) == 0;
  }
  bool ends_stream() const { return is("IDAT") && !next().is("IDAT"); }

  std::size_t data_at() const { return at_ + kHeadBytes; }
  std::size_t data_bytes() const { return file_.be32(at_); }
  std::size_t end() const { return at_ + kChunkFrameBytes + data_bytes(); }
  bool has_data() const { return file_.holds(data_at(), data_bytes()); }
  /// With its CRC.
  bool is_whole() const { return end() <= file_.size(); }

  FileBytes data() const { return file_.part(data_at(), data_bytes()); }
  /// What the CRC covers.
  FileBytes name_and_data() const { return file_.part(at_ + 4, 4 + data_bytes()); }
  unsigned crc() const { return file_.be32(end() - 4); }

  PngChunk next() const { return PngChunk(file_, end()); }

 private:
  static constexpr int kLowerCase = 0x20;

  FileBytes file_;
  std::size_t at_;
};

}  // namespace pinfeed::vision::detail
