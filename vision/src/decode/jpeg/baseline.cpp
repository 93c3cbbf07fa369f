#include "decode/jpeg/baseline.hpp"

#include <algorithm>
#include <cstdio>
#include <string>

// After <cstdio>, which it needs.
#include <jpeglib.h>

#include "decode/jpeg/libjpeg_version.hpp"

namespace pinfeed::vision::detail {
namespace {

struct NotTranscoded {};

class Transcoder {
 public:
  Transcoder() {
    check_libjpeg();
    in_.err = out_.err = jpeg_std_error(&errors_);
    errors_.error_exit = [](j_common_ptr) { throw NotTranscoded(); };
    errors_.emit_message = [](j_common_ptr, int level) {
      if (level < 0) throw NotTranscoded();
    };
    jpeg_create_decompress(&in_);
    jpeg_create_compress(&out_);
    out_.client_data = this;
    out_.dest = &destination_;
    destination_.init_destination = [](j_compress_ptr out) { grow(out); };
    destination_.empty_output_buffer = grow;
    destination_.term_destination = [](j_compress_ptr) {};
  }
  Transcoder(const Transcoder&) = delete;
  Transcoder& operator=(const Transcoder&) = delete;
  ~Transcoder() {
    jpeg_destroy_compress(&out_);
    jpeg_destroy_decompress(&in_);
  }

  std::vector<std::byte> run(std::span<const std::byte> file, std::uint8_t orientation) {
    jpeg_mem_src(&in_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_read_header(&in_, TRUE);
    if (in_.jpeg_color_space != JCS_YCbCr && in_.jpeg_color_space != JCS_GRAYSCALE) return {};
    jvirt_barray_ptr* coefficients = jpeg_read_coefficients(&in_);
    if (in_.coef_bits == nullptr) return {};
    for (const auto& missing_bits : std::span(in_.coef_bits, in_.num_components)) {
      if (std::ranges::any_of(missing_bits, [](int bits) { return bits != 0; })) return {};
    }
    jpeg_copy_critical_parameters(&in_, &out_);
    out_.optimize_coding = TRUE;
    jpeg_write_coefficients(&out_, coefficients);
    if (orientation != 1) write_exif(orientation);
    jpeg_finish_compress(&out_);
    bytes_.resize(bytes_.size() - destination_.free_in_buffer);
    return std::move(bytes_);
  }

 private:
  /// The file's own segments are not copied: libjpeg takes quadratic time to collect them.
  void write_exif(std::uint8_t orientation) {
    using std::string_literals::operator""s;
    // A big-endian header, and a directory of one tag that is one short.
    const std::string exif = "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s +
                             static_cast<char>(orientation) + std::string(6, '\0');
    jpeg_write_marker(&out_, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(exif.data()),
                      static_cast<unsigned>(exif.size()));
  }

  static boolean grow(j_compress_ptr out) {
    std::vector<std::byte>& bytes = static_cast<Transcoder*>(out->client_data)->bytes_;
    const std::size_t used = bytes.size();
    bytes.resize(2 * used + 65536);
    out->dest->next_output_byte = reinterpret_cast<JOCTET*>(&bytes[used]);
    out->dest->free_in_buffer = bytes.size() - used;
    return TRUE;
  }

  jpeg_error_mgr errors_{};
  jpeg_decompress_struct in_{};
  jpeg_compress_struct out_{};
  jpeg_destination_mgr destination_{};
  std::vector<std::byte> bytes_;
};

}  // namespace

std::vector<std::byte> as_baseline(std::span<const std::byte> file, std::uint8_t orientation) try {
  return Transcoder().run(file, orientation);
} catch (const NotTranscoded&) {
  return {};
}

}  // namespace pinfeed::vision::detail
