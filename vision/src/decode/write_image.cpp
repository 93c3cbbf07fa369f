#include <fmt/core.h>
#include <png.h>

#include <array>
#include <cstdio>
#include <string>

// After <cstdio>, which it needs.
#include <jpeglib.h>

#include <pinfeed/detail/atomic_file.hpp>
#include <pinfeed/detail/messages.hpp>
#include <pinfeed/error.hpp>
#include <pinfeed/vision/image.hpp>

#include "decode/jpeg/libjpeg_version.hpp"
#include "program/picture.hpp"

namespace pinfeed::vision {
namespace {

constexpr const char* kCannotWrite = "{} cannot be written: {}.";

void write_encoded(const std::filesystem::path& file, const std::vector<std::uint8_t>& bytes) {
  storage::AtomicFile output(file, {.allow_special = true, .failure = kCannotWrite});
  output.write({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  output.commit();
}

/// libjpeg writing into a vector.
class JpegWriter {
 public:
  JpegWriter() {
    detail::check_libjpeg();
    info_.err = jpeg_std_error(&errors_);
    errors_.error_exit = [](j_common_ptr info) {
      std::array<char, JMSG_LENGTH_MAX> text{};
      info->err->format_message(info, text.data());
      throw Error(fmt::format("the image cannot be written as a JPEG: {}.", text.data()));
    };
    jpeg_create_compress(&info_);
    info_.client_data = &bytes_;
    info_.dest = &destination_;
    destination_.init_destination = [](j_compress_ptr info) { grow(info); };
    destination_.empty_output_buffer = grow;
    destination_.term_destination = [](j_compress_ptr) {};
  }
  JpegWriter(const JpegWriter&) = delete;
  JpegWriter& operator=(const JpegWriter&) = delete;
  ~JpegWriter() { jpeg_destroy_compress(&info_); }

  std::vector<std::uint8_t> encode(const Image& image, int quality) {
    info_.image_width = static_cast<JDIMENSION>(image.width);
    info_.image_height = static_cast<JDIMENSION>(image.height);
    info_.input_components = image.channels;
    info_.in_color_space = image.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&info_);
    jpeg_set_quality(&info_, quality, TRUE);
    jpeg_start_compress(&info_, TRUE);
    const std::size_t row_bytes = image.pixels.size() / info_.image_height;
    while (info_.next_scanline < info_.image_height) {
      auto* row = const_cast<JSAMPROW>(&image.pixels[info_.next_scanline * row_bytes]);
      jpeg_write_scanlines(&info_, &row, 1);
    }
    jpeg_finish_compress(&info_);
    bytes_.resize(bytes_.size() - destination_.free_in_buffer);
    return std::move(bytes_);
  }

 private:
  static boolean grow(j_compress_ptr info) {
    auto& bytes = *static_cast<std::vector<std::uint8_t>*>(info->client_data);
    const std::size_t used = bytes.size();
    bytes.resize(2 * used + 16384);
    info->dest->next_output_byte = &bytes[used];
    info->dest->free_in_buffer = bytes.size() - used;
    return TRUE;
  }

  std::vector<std::uint8_t> bytes_;
  jpeg_error_mgr errors_{};
  jpeg_destination_mgr destination_{};
  jpeg_compress_struct info_{};
};

}  // namespace

void write_png(const std::filesystem::path& file, const Image& image) {
  detail::check_consistent(image, "the image to write");
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.width = static_cast<png_uint_32>(image.width);
  png.height = static_cast<png_uint_32>(image.height);
  png.format = image.channels == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::vector<std::uint8_t> bytes(size);
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, image.pixels.data(), 0, nullptr) ==
      0) {
    pinfeed::detail::fail(kCannotWrite, file, png.message);
  }
  bytes.resize(size);
  write_encoded(file, bytes);
}

void write_jpeg(const std::filesystem::path& file, const Image& image, int quality) {
  detail::check_consistent(image, "the image to write");
  if (quality < 1 || quality > 100) {
    pinfeed::detail::fail(kCannotWrite, file,
                          fmt::format("the quality is {}, and must be 1 to 100", quality));
  }
  write_encoded(file, JpegWriter().encode(image, quality));
}

}  // namespace pinfeed::vision
