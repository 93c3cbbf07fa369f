#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "decode/codec.hpp"

// stb_image reads neither bitmaps nor the plain formats, and does not scale by the maximum value.

namespace pinfeed::vision::detail {
namespace {

bool is_pnm_space(unsigned byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

class PnmReader {
 public:
  explicit PnmReader(FileBytes file) : file_(file), kind_(file.u8(1) - '0') {
    width_ = number();
    height_ = number();
    if (!is_bitmap()) max_value_ = number();
    if (max_value_ < 1 || max_value_ > 65535) {
      refuse_damaged("PNM", fmt::format("its maximum value is {}, not 1 to 65535", max_value_));
    }
    if (!is_plain()) {
      skip_comment();
      ++at_;
    }
  }

  ImageHeader header(const DecodeOptions& options) const {
    check_header_bytes(at_, options);
    const Size size = checked_size(width_, height_, options);
    if (is_wide() && !is_colour()) check_deep_grey("PNM", options);
    // In the plain formats a sample takes a byte at least.
    const std::size_t least_row_bytes = is_plain() ? row_samples() : binary_row_bytes();
    if (!file_.holds(at_, least_row_bytes * height_)) file_.truncated();
    return {.size = size};
  }

  void read_pixels(const Picture& raster) {
    const std::vector<std::uint8_t> level = levels();
    std::vector<std::uint16_t> row(row_samples());
    for (int y = 0; y < raster.size.height; ++y) {
      is_plain() ? read_plain_row(row) : read_binary_row(row);
      Pixel* out = raster.at(0, y);
      for (std::size_t x = 0; x < width_; ++x) {
        out[x] = is_colour()
                     ? rgb_pixel(level[row[3 * x]], level[row[3 * x + 1]], level[row[3 * x + 2]])
                     : grey_pixel(level[row[x]]);
      }
    }
  }

 private:
  bool is_plain() const { return kind_ <= 3; }
  bool is_bitmap() const { return kind_ % 3 == 1; }
  bool is_colour() const { return kind_ % 3 == 0; }
  bool is_wide() const { return max_value_ > 255; }
  std::size_t row_samples() const { return std::size_t{width_} * (is_colour() ? 3 : 1); }
  std::size_t binary_row_bytes() const {
    return is_bitmap() ? (row_samples() + 7) / 8 : row_samples() * (is_wide() ? 2 : 1);
  }

  /// The byte for each stored value. Wide grey is scaled to 16 bits, and keeps the high byte.
  std::vector<std::uint8_t> levels() const {
    if (is_bitmap()) return {255, 0};
    const bool high_byte = is_wide() && !is_colour();
    std::vector<std::uint8_t> level(is_wide() ? 65536 : 256, 255);
    for (unsigned value = 0; value <= max_value_; ++value) {
      const double share = static_cast<double>(value) / max_value_;
      level[value] = static_cast<std::uint8_t>(high_byte ? std::lrint(share * 65535) >> 8
                                                         : std::lrint(share * 255));
    }
    return level;
  }

  void read_binary_row(std::vector<std::uint16_t>& row) {
    const std::uint8_t* in = file_.part(at_, binary_row_bytes()).data();
    at_ += binary_row_bytes();
    if (is_bitmap()) {
      for (std::size_t i = 0; i < row.size(); ++i) row[i] = in[i / 8] >> (7 - i % 8) & 1;
    } else if (is_wide()) {
      for (std::size_t i = 0; i < row.size(); ++i) row[i] = in[2 * i] << 8 | in[2 * i + 1];
    } else {
      std::copy_n(in, row.size(), row.begin());
    }
  }

  void read_plain_row(std::vector<std::uint16_t>& row) {
    for (std::uint16_t& sample : row) {
      skip_space();
      // A bitmap's digits need no space between them.
      const unsigned value = is_bitmap() ? file_.u8(at_++) - '0' : number();
      if (value > max_value_) {
        refuse_damaged("PNM", fmt::format("the sample before byte {} is not a number from 0 to {}",
                                          at_, max_value_));
      }
      sample = static_cast<std::uint16_t>(value);
    }
  }

  /// Stops at the line break.
  void skip_comment() {
    if (file_.u8(at_) != '#') return;
    while (file_.u8(at_) != '\n' && file_.u8(at_) != '\r') ++at_;
  }

  void skip_space() {
    for (skip_comment(); is_pnm_space(file_.u8(at_)); skip_comment()) ++at_;
  }

  unsigned number() {
    skip_space();
    unsigned value = 0;
    for (; at_ < file_.size() && !is_pnm_space(file_.u8(at_)) && file_.u8(at_) != '#'; ++at_) {
      const unsigned digit = file_.u8(at_) - '0';
      if (digit > 9 || value >= 100'000'000) {
        refuse_damaged("PNM", fmt::format("there is no number of a sound size at byte {}", at_));
      }
      value = value * 10 + digit;
    }
    return value;
  }

  FileBytes file_;
  unsigned kind_;
  std::size_t at_ = 2;
  unsigned width_ = 0;
  unsigned height_ = 0;
  unsigned max_value_ = 1;
};

}  // namespace

const Codec kPnmCodec{
    [](FileBytes file) {
      return file.size() >= 3 && file.u8(0) == 'P' && file.u8(1) >= '1' && file.u8(1) <= '6' &&
             is_pnm_space(file.u8(2));
    },
    [](FileBytes file, const DecodeOptions& options) { return PnmReader(file).header(options); },
    [](FileBytes file, const ImageHeader& header, Rect /*wanted*/, Scratch<Pixel>& memory) {
      const Picture raster = Picture::allocate(header.size, memory);
      PnmReader(file).read_pixels(raster);
      return raster;
    },
};

}  // namespace pinfeed::vision::detail
