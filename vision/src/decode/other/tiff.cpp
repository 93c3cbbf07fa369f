#include <fmt/format.h>
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <memory>
#include <new>
#include <string>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>

#include "decode/codec.hpp"
#include "decode/orientation_tags.hpp"

namespace pinfeed::vision::detail {
namespace {

/// Up to four samples of one pixel, where each lies `step` bytes before the next pixel's.
struct TiffSamples {
  std::array<const unsigned char*, 4> channels{};
  std::size_t step = 0;
};

/// Pillow's conversion: JPEG's formula, with each product rounded to six bits after the point.
Pixel ycbcr_tiff_pixel(int luma, int blue, int red) {
  const auto times = [](double factor, int chroma) {
    return static_cast<int>(factor * (chroma - 128) * 64 +
                            0.5);  // NOLINT(bugprone-incorrect-roundings)
  };
  const auto level = [luma](int sum) { return clamp_byte(luma + (sum >> 6)); };
  return rgb_pixel(level(times(1.402, red)), level(times(-0.34414, blue) + times(-0.71414, red)),
                   level(times(1.772, blue)));
}

/// Pillow's conversion of 8 and 16-bit samples. libtiff's own multiplies by alpha, and rounds 16
/// bits, inks and YCbCr in other ways.
void put_tiff_samples(const TIFFRGBAImage& image, Pixel* out, std::uint32_t width,
                      std::uint32_t height, std::int32_t in_skew, std::int32_t out_skew,
                      const TiffSamples& samples) {
  const bool inks = image.photometric == PHOTOMETRIC_SEPARATED;
  const bool is_ycbcr = image.photometric == PHOTOMETRIC_YCBCR;
  std::uint16_t extra_count = 0;
  const std::uint16_t* extras = nullptr;
  TIFFGetField(image.tif, TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
  const bool premultiplied = !inks && extra_count > 0 && extras[0] == EXTRASAMPLE_ASSOCALPHA &&
                             image.samplesperpixel >= 4 && samples.channels[3] != nullptr;

  std::size_t at = image.bitspersample / 8 - 1;  // the high byte
  for (std::uint32_t y = 0; y < height; ++y, out += out_skew, at += in_skew * samples.step) {
    for (std::uint32_t x = 0; x < width; ++x, ++out, at += samples.step) {
      const auto sample = [&](int channel) -> unsigned { return samples.channels[channel][at]; };
      const auto straight = [&](int channel) {
        if (!premultiplied) return sample(channel);
        return sample(3) == 0 ? 0 : std::min(sample(channel) * 255 / sample(3), 255U);
      };
      *out = rgb_pixel(straight(0), straight(1), straight(2));
      if (is_ycbcr)
        *out = ycbcr_tiff_pixel(samples.channels[0][at], samples.channels[1][at],
                                samples.channels[2][at]);
      if (inks) *out = inverted_cmyk_pixel(~(*out | sample(3) << 24));
    }
  }
}

void put_interleaved_tiff(TIFFRGBAImage* image, std::uint32_t* out, std::uint32_t /*x*/,
                          std::uint32_t /*y*/, std::uint32_t width, std::uint32_t height,
                          std::int32_t in_skew, std::int32_t out_skew, unsigned char* in) {
  const std::size_t bytes = image->bitspersample / 8;
  put_tiff_samples(
      *image, out, width, height, in_skew, out_skew,
      {{in, in + bytes, in + 2 * bytes, in + 3 * bytes}, bytes * image->samplesperpixel});
}

/// libtiff's own steps wrongly over the unused part of a 16-bit tile.
void put_wide_grey_tiff(TIFFRGBAImage* image, std::uint32_t* out, std::uint32_t /*x*/,
                        std::uint32_t /*y*/, std::uint32_t width, std::uint32_t height,
                        std::int32_t in_skew, std::int32_t out_skew, unsigned char* in) {
  put_tiff_samples(*image, out, width, height, in_skew, out_skew,
                   {{in, in, in, nullptr}, std::size_t{2} * image->samplesperpixel});
}

void put_planar_tiff(TIFFRGBAImage* image, std::uint32_t* out, std::uint32_t /*x*/,
                     std::uint32_t /*y*/, std::uint32_t width, std::uint32_t height,
                     std::int32_t in_skew, std::int32_t out_skew, unsigned char* first,
                     unsigned char* second, unsigned char* third, unsigned char* fourth) {
  put_tiff_samples(*image, out, width, height, in_skew, out_skew,
                   {{first, second, third, fourth}, image->bitspersample / 8U});
}

/// libtiff reading the first page from memory.
class TiffReader {
 public:
  /// Only copying reads can be counted, and only mapped ones get small plain tiles right.
  enum class Access { copying, mapped };

  TiffReader(FileBytes file, Access access, const DecodeOptions& limits = {})
      : file_(file), limits_(limits) {
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    if (!options) throw std::bad_alloc();
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), note_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    tiff_ = TIFFClientOpenExt(
        "image", access == Access::mapped ? "r" : "rm", this, read_input,
        [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; }, seek_input,
        [](thandle_t) { return 0; },
        [](thandle_t self) -> toff_t { return static_cast<TiffReader*>(self)->file_.size(); },
        map_input, [](thandle_t, void*, toff_t) {}, options.get());
    if (tiff_ == nullptr) fail();
  }
  TiffReader(const TiffReader&) = delete;
  TiffReader& operator=(const TiffReader&) = delete;
  ~TiffReader() { TIFFClose(tiff_); }

  ImageHeader header() const {
    check_header_bytes(read_bytes_, limits_);
    const Size size = checked_size(tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH),
                                   tag<std::uint32_t>(TIFFTAG_IMAGELENGTH), limits_);
    if (TIFFIsTiled(tiff_) != 0) check_tile_area(size);
    check_packed_bytes();
    if (const unsigned count = tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL); count > 6) {
      refuse_unsupported("TIFF", std::to_string(count) + " channels");
    }
    if (const unsigned format = tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT);
        format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID) {
      refuse_unsupported("TIFF", "signed or floating-point samples");
    }
    // libtiff would convert them, to other colours than Pillow's.
    if (tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_CIELAB) {
      refuse_unsupported("TIFF", "Lab colours");
    }
    if (tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL) < 3 &&
        tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE) > 8) {
      check_deep_grey("TIFF", limits_);
    }
    // Pillow turns a TIFF upright as it loads it, unasked.
    return {.size = size, .orientation = orientation()};
  }

  Picture decode(Size size, Scratch<Pixel>& memory) {
    // Where the file does not say, Pillow takes zero for white and libtiff takes it for black.
    if (std::uint16_t given = 0; TIFFGetField(tiff_, TIFFTAG_PHOTOMETRIC, &given) == 0 &&
                                 tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL) == 1 &&
                                 tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE) <= 8) {
      TIFFSetField(tiff_, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISWHITE);
    }
    TIFFRGBAImage image{};
    std::array<char, 1024> obstacle{};
    if (TIFFRGBAImageBegin(&image, tiff_, 1, obstacle.data()) == 0) {
      refuse_unsupported("TIFF", std::string("a rare layout (") + obstacle.data() + ")");
    }
    const std::unique_ptr<TIFFRGBAImage, decltype(&TIFFRGBAImageEnd)> end(&image, TIFFRGBAImageEnd);
    image.req_orientation = image.orientation;
    if ((image.photometric == PHOTOMETRIC_RGB && image.samplesperpixel >= 3) ||
        (image.photometric == PHOTOMETRIC_SEPARATED && image.samplesperpixel >= 4) ||
        (image.photometric == PHOTOMETRIC_MINISBLACK && image.isContig == 0) ||
        is_plain_ycbcr(image)) {
      if (image.isContig != 0) {
        image.put.contig = put_interleaved_tiff;
      } else {
        image.put.separate = put_planar_tiff;
      }
    }
    if (image.photometric == PHOTOMETRIC_MINISBLACK && image.bitspersample == 16 &&
        image.isContig != 0) {
      image.put.contig = put_wide_grey_tiff;
    }
    const Picture raster = Picture::allocate(size, memory);
    // libtiff can report success for strips that it left out.
    std::fill_n(raster.pixels, pixel_count(size), 0);
    error_ = {};
    if (TIFFRGBAImageGet(&image, raster.pixels, size.width, size.height) == 0) fail();
    return raster;
  }

 private:
  template <class T>
  T tag(std::uint32_t number) const {
    T value = 0;
    TIFFGetFieldDefaulted(tiff_, number, &value);
    return value;
  }

  /// Pillow converts these itself, and leaves compressed ones to libtiff. It misreads the rest.
  bool is_plain_ycbcr(const TIFFRGBAImage& image) const {
    if (image.photometric != PHOTOMETRIC_YCBCR || image.samplesperpixel != 3) return false;
    std::uint16_t across = 0;
    std::uint16_t down = 0;
    TIFFGetFieldDefaulted(tiff_, TIFFTAG_YCBCRSUBSAMPLING, &across, &down);
    return across == 1 && down == 1 && tag<std::uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_NONE;
  }

  std::uint32_t piece_count() const {
    return TIFFIsTiled(tiff_) != 0 ? TIFFNumberOfTiles(tiff_) : TIFFNumberOfStrips(tiff_);
  }

  std::uint8_t orientation() const {
    if (std::uint16_t given = 0; TIFFGetField(tiff_, TIFFTAG_ORIENTATION, &given) != 0) {
      return static_cast<std::uint8_t>(given);  // libtiff drops any but 1 to 8
    }
    std::uint32_t xmp_bytes = 0;
    const std::uint8_t* xmp = nullptr;
    TIFFGetField(tiff_, TIFFTAG_XMLPACKET, &xmp_bytes, &xmp);
    // A TIFF is laid out as EXIF is. A tag that libtiff dropped still overrules XMP.
    return orientation_in(file_, {xmp, xmp_bytes});
  }

  /// A tile is decoded whole, however little of it is in the image. Tiles that are no larger than
  /// the image cover less than four times its area.
  void check_tile_area(Size size) const {
    const Size tile = checked_size(tag<std::uint32_t>(TIFFTAG_TILEWIDTH),
                                   tag<std::uint32_t>(TIFFTAG_TILELENGTH), limits_);
    const auto covered = [](int side, int step) { return (side + step - 1) / step * step; };
    const std::size_t area =
        pixel_count({covered(size.height, tile.height), covered(size.width, tile.width)});
    if (area / 4 <= limits_.max_pixels) return;
    throw SampleError(
        fmt::format("the TIFF file's tiles hold {} pixels, and the limit is four times {}.\n  To "
                    "load it, raise {}.",
                    area, limits_.max_pixels, limit_option("max_pixels")));
  }

  /// Any number of strips or tiles may point at the same bytes, which are unpacked for each.
  void check_packed_bytes() const {
    if (tag<std::uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_NONE) return;
    std::uint64_t bytes = 0;
    for (std::uint32_t piece = 0, count = piece_count(); piece < count; ++piece) {
      const std::uint64_t own = TIFFGetStrileByteCount(tiff_, piece);
      if (file_.holds(TIFFGetStrileOffset(tiff_, piece), 1)) bytes += std::min(own, file_.size());
      if (bytes <= limits_.max_file_bytes) continue;
      throw SampleError(fmt::format(
          "the TIFF file's strips or tiles overlap, and add up to more than the limit of {}.\n  To "
          "load it, raise {}.",
          pinfeed::detail::format_bytes(limits_.max_file_bytes), limit_option("max_file_bytes")));
    }
  }

  [[noreturn]] void fail() const {
    check_header_bytes(read_bytes_, limits_);
    if (ran_out_) file_.truncated();
    if (tiff_ != nullptr) {
      const std::uint32_t last = piece_count() - 1;
      if (!file_.holds(TIFFGetStrileOffset(tiff_, last), TIFFGetStrileByteCount(tiff_, last))) {
        file_.truncated();
      }
    }
    refuse_damaged("TIFF", error_[0] != 0 ? error_.data() : "it cannot be decoded");
  }

  static int note_error(TIFF* /*tiff*/, void* handle, const char* /*module*/, const char* format,
                        va_list values) {
    auto& error = static_cast<TiffReader*>(handle)->error_;
    if (error[0] == 0) std::vsnprintf(error.data(), error.size(), format, values);
    return 1;
  }

  static tmsize_t read_input(thandle_t handle, void* destination, tmsize_t wanted) {
    auto& self = *static_cast<TiffReader*>(handle);
    // Thousands of tags may each claim the whole file, and libtiff would keep a copy for each.
    if (self.read_bytes_ > self.limits_.max_header_bytes) return 0;
    const FileBytes rest = self.file_.from(std::min(self.offset_, self.file_.size()));
    const std::size_t count = std::min(rest.size(), static_cast<std::size_t>(wanted));
    self.ran_out_ = count < static_cast<std::size_t>(wanted);
    if (count > 0) std::memcpy(destination, rest.data(), count);
    self.offset_ += count;
    self.read_bytes_ += count;
    return static_cast<tmsize_t>(count);
  }

  static int map_input(thandle_t handle, void** start, toff_t* size) {
    const FileBytes file = static_cast<TiffReader*>(handle)->file_;
    *start = const_cast<std::uint8_t*>(file.data());
    *size = file.size();
    return 1;
  }

  static toff_t seek_input(thandle_t handle, toff_t offset, int whence) {
    auto& self = *static_cast<TiffReader*>(handle);
    const std::size_t base = whence == SEEK_CUR   ? self.offset_
                             : whence == SEEK_END ? self.file_.size()
                                                  : 0;
    return self.offset_ = base + offset;
  }

  FileBytes file_;
  DecodeOptions limits_;
  std::size_t offset_ = 0;
  std::size_t read_bytes_ = 0;
  bool ran_out_ = false;
  std::array<char, 256> error_{};
  TIFF* tiff_ = nullptr;
};

}  // namespace

const Codec kTiffCodec{
    [](FileBytes file) {
      return file.has_text(0, {"II*\0", 4}) || file.has_text(0, {"MM\0*", 4}) ||
             file.has_text(0, {"II+\0", 4}) || file.has_text(0, {"MM\0+", 4});
    },
    [](FileBytes file, const DecodeOptions& options) {
      return TiffReader(file, TiffReader::Access::copying, options).header();
    },
    [](FileBytes file, const ImageHeader& header, Rect /*wanted*/, Scratch<Pixel>& memory) {
      return TiffReader(file, TiffReader::Access::mapped).decode(header.size, memory);
    },
};

}  // namespace pinfeed::vision::detail
