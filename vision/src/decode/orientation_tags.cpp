#include "decode/orientation_tags.hpp"

#include <optional>

namespace pinfeed::vision::detail {
namespace {

class ExifReader {
 public:
  explicit ExifReader(FileBytes exif) : exif_(exif) {
    while (exif_.has_text(0, {"Exif\0\0", 6})) exif_ = exif_.from(6);
    is_little_ = exif_.has_text(0, "II");
  }

  std::optional<unsigned> orientation() const {
    constexpr unsigned kBigTiff = 43;
    constexpr unsigned kOrientationTag = 0x0112;
    constexpr std::size_t kEntryBytes = 12;
    if (exif_.size() < 8 || !(is_little_ || exif_.has_text(0, "MM")) || u16(2) == kBigTiff)
      return std::nullopt;
    std::size_t at = u32(4);
    if (!exif_.holds(at, 2)) return std::nullopt;
    unsigned entries = u16(at);
    for (at += 2; entries > 0 && exif_.holds(at, kEntryBytes); --entries, at += kEntryBytes) {
      if (u16(at) == kOrientationTag && u32(at + 4) > 0) return first_value(at);
    }
    return std::nullopt;
  }

 private:
  enum Type : unsigned {
    kShort = 3,
    kLong = 4,
    kRational = 5,
    kSignedShort = 8,
    kSignedLong = 9,
    kSignedRational = 10,
  };

  unsigned u16(std::size_t at) const { return is_little_ ? exif_.le16(at) : exif_.be16(at); }
  unsigned u32(std::size_t at) const { return is_little_ ? exif_.le32(at) : exif_.be32(at); }

  /// Zero unless it is a whole number.
  unsigned first_value(std::size_t entry) const {
    const unsigned type = u16(entry + 2);
    const std::size_t value_bytes = type == kShort || type == kSignedShort         ? 2
                                    : type == kLong || type == kSignedLong         ? 4
                                    : type == kRational || type == kSignedRational ? 8
                                                                                   : 0;
    const std::size_t all_bytes = value_bytes * u32(entry + 4);
    const std::size_t at = all_bytes <= 4 ? entry + 8 : u32(entry + 8);
    if (value_bytes == 0 || !exif_.holds(at, all_bytes)) return 0;
    if (value_bytes == 2) return u16(at);
    const unsigned divisor = value_bytes == 8 ? u32(at + 4) : 1;
    return divisor != 0 && u32(at) % divisor == 0 ? u32(at) / divisor : 0;
  }

  FileBytes exif_;
  bool is_little_;
};

/// Pillow does not parse the XML either: it takes the first digit after the attribute or element.
unsigned xmp_orientation(std::string_view xmp) {
  constexpr std::string_view kName = "tiff:Orientation";
  for (std::size_t at = 0; (at = xmp.find(kName)) != std::string_view::npos;) {
    xmp.remove_prefix(at + kName.size());
    const std::size_t digit = xmp.starts_with("=\"") ? 2 : xmp.starts_with('>') ? 1 : xmp.size();
    if (digit < xmp.size() && xmp[digit] >= '0' && xmp[digit] <= '9') return xmp[digit] - '0';
  }
  return 1;
}

}  // namespace

std::uint8_t orientation_in(FileBytes exif, FileBytes xmp) {
  const std::optional<unsigned> tag = ExifReader(exif).orientation();
  const unsigned value = tag ? *tag : xmp_orientation(xmp.text());
  return static_cast<std::uint8_t>(value >= 1 && value <= 8 ? value : 1);
}

}  // namespace pinfeed::vision::detail
