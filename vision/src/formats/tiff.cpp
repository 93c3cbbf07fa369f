#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <memory>
#include <new>
#include <string>

#include "formats/codec.hpp"

namespace pinfeed::vision::detail {
namespace {

/// Up to four samples of one pixel, where each lies `step` bytes before the next pixel's.
struct TiffSamples {
  std::array<const unsigned char*, 4> channels{};
  std::size_t step = 0;
};

/// Pillow's conversion of 8 and 16-bit RGB and CMYK. libtiff's own multiplies by alpha, and rounds
/// 16 bits and inks in other ways.
void put_tiff_samples(const TIFFRGBAImage& image, Pixel* out, std::uint32_t width,
                      std::uint32_t height, std::int32_t in_skew, std::int32_t out_skew,
                      const TiffSamples& samples) {
  const bool inks = image.photometric == PHOTOMETRIC_SEPARATED;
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

  TiffReader(FileBytes file, Access access) : file_(file) {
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

  ImageHeader header(const DecodeOptions& options) const {
    check_header_bytes(read_bytes_, options);
    const Size size = checked_size(tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH),
                                   tag<std::uint32_t>(TIFFTAG_IMAGELENGTH), options);
    // A tile is decoded whole, however little of it is in the image.
    if (TIFFIsTiled(tiff_) != 0) {
      checked_size(tag<std::uint32_t>(TIFFTAG_TILEWIDTH), tag<std::uint32_t>(TIFFTAG_TILELENGTH),
                   options);
    }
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
    // Pillow turns a TIFF upright as it loads it, unasked.
    const unsigned orientation = tag<std::uint16_t>(TIFFTAG_ORIENTATION);
    return {.size = size,
            .orientation = static_cast<std::uint8_t>(std::clamp(orientation, 1U, 8U))};
  }

  Raster decode(Size size, Scratch<Pixel>& memory) {
    TIFFRGBAImage image{};
    std::array<char, 1024> obstacle{};
    if (TIFFRGBAImageBegin(&image, tiff_, 1, obstacle.data()) == 0) {
      refuse_unsupported("TIFF", std::string("a rare layout (") + obstacle.data() + ")");
    }
    const std::unique_ptr<TIFFRGBAImage, decltype(&TIFFRGBAImageEnd)> end(&image, TIFFRGBAImageEnd);
    image.req_orientation = image.orientation;
    if ((image.photometric == PHOTOMETRIC_RGB && image.samplesperpixel >= 3) ||
        (image.photometric == PHOTOMETRIC_SEPARATED && image.samplesperpixel >= 4)) {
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
    const Raster raster = Raster::allocate(size, memory);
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

  [[noreturn]] void fail() const {
    if (ran_out_) file_.truncated();
    if (tiff_ != nullptr) {
      const std::uint32_t last =
          (TIFFIsTiled(tiff_) != 0 ? TIFFNumberOfTiles(tiff_) : TIFFNumberOfStrips(tiff_)) - 1;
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
      return TiffReader(file, TiffReader::Access::copying).header(options);
    },
    [](FileBytes file, const ImageHeader& header, Rect /*wanted*/, Scratch<Pixel>& memory) {
      return TiffReader(file, TiffReader::Access::mapped).decode(header.size, memory);
    },
};

}  // namespace pinfeed::vision::detail
