#include "decode/jpeg/jpeg.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <span>
#include <utility>

// After <cstdio>, which it needs.
#include <jpeglib.h>

#include "decode/jpeg/jpeg_entropy.hpp"
#include "decode/jpeg/jpeg_markers.hpp"
#include "decode/jpeg/jpeg_progressive.hpp"
#include "decode/jpeg/libjpeg_version.hpp"

// The rule is Pillow's: running out of input is an error, and a warning of libjpeg is not.

namespace pinfeed::vision::detail {
namespace {

/// On a smaller file, our entropy decoder takes longer to build its tables than it saves.
constexpr std::size_t kOwnEntropyFromBytes = 8 << 10;

/// Our entropy decoder has met damage.
struct IrregularScan {};

/// libjpeg reading from memory. Its callbacks throw: it holds nothing that unwinding would lose.
class JpegReader {
 public:
  JpegReader(FileBytes file, JpegEntropy entropy) : file_(file), entropy_(entropy) {
    check_libjpeg();
    info_.err = jpeg_std_error(&errors_);
    errors_.error_exit = fail;
    errors_.emit_message = [](j_common_ptr, int) {};
    jpeg_create_decompress(&info_);
    info_.client_data = this;
    info_.src = &source_;
    source_.next_input_byte = file.data();
    source_.bytes_in_buffer = file.size();
    source_.init_source = source_.term_source = [](j_decompress_ptr) {};
    source_.fill_input_buffer = run_out;
    source_.skip_input_data = skip_input;
    source_.resync_to_restart = jpeg_resync_to_restart;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&info_); }

  Picture decode(Size size, Rect wanted, Scratch<Pixel>& memory) {
    start(size);
    const bool partial = can_decode_a_part();
    Rect held = whole_rect(size);
    if (partial) held = narrow_to(is_empty_rect(wanted) ? Rect{0, 0, 1, 1} : wanted);
    const Picture picture{memory.take(pixel_count(size_of_rect(held))), held.width, held, size};
    read_rows(picture);
    if (!partial) finish();
    if (info_.out_color_space == JCS_CMYK) {
      const std::span pixels(picture.pixels, pixel_count(size_of_rect(held)));
      for (Pixel& pixel : pixels) pixel = inverted_cmyk_pixel(pixel);
    }
    return picture;
  }

 private:
  void start(Size size) {
    // Some cameras put a stream of tables alone before the image.
    while (jpeg_read_header(&info_, FALSE) != JPEG_HEADER_OK) {
    }
    if (Size(static_cast<int>(info_.image_height), static_cast<int>(info_.image_width)) != size) {
      refuse_damaged("JPEG", "it has frame headers of different sizes");
    }
    info_.out_color_space = info_.num_components == 4 ? JCS_CMYK : JCS_EXT_RGBX;
    if (entropy_ == JpegEntropy::ours && info_.progressive_mode != FALSE) {
      // libjpeg calls it between the header of each scan and its data.
      info_.progress = &progress_;
      progress_.progress_monitor = [](j_common_ptr info) {
        static_cast<JpegReader*>(info->client_data)->take_over_scan();
      };
    }
    jpeg_start_decompress(&info_);
  }

  void take_over_scan() {
    if (std::exchange(scan_number_, info_.input_scan_number) == info_.input_scan_number) return;
    JpegEntropyDecoder::Function* const place = JpegEntropyDecoder::place_in(info_);
    if (place == nullptr || info_.Ss == 0) return;
    if (!progressive_) progressive_ = std::make_unique<JpegProgressiveDecoder>();
    progressive_->start_scan(info_);
    *place = [](j_decompress_ptr info, JBLOCKROW* blocks) -> boolean {
      if (static_cast<JpegReader*>(info->client_data)->progressive_->decode_block(*blocks[0]))
        return TRUE;
      throw IrregularScan();
    };
  }

  /// Whether a part has the pixels, and the verdict, of a whole decode.
  bool can_decode_a_part() {
    if (jpeg_has_multiple_scans(&info_) == FALSE) {
      return scan_reaches_end_marker({source_.next_input_byte, source_.bytes_in_buffer});
    }
    // All scans have been read. Where some are missing, libjpeg smooths each block from its
    // neighbours, and takes the edges of a part for those of the image.
    for (int channel = 0; info_.coef_bits != nullptr && channel < info_.num_components; ++channel) {
      const auto& missing_bits = info_.coef_bits[channel];
      if (std::ranges::any_of(missing_bits, [](int bits) { return bits != 0; })) return false;
    }
    return true;
  }

  /// Skips to the first row of `wanted`, and returns what libjpeg will deliver.
  Rect narrow_to(Rect wanted) {
    // Chroma upsampling reads neighbours, and would take the edge of the part for the image's.
    const int margin = info_.max_h_samp_factor > 1 ? 16 : 0;
    auto left = static_cast<JDIMENSION>(std::max(wanted.x - margin, 0));
    const auto right = static_cast<JDIMENSION>(wanted.x + wanted.width + margin);
    JDIMENSION width = std::min(right, info_.output_width) - left;
    jpeg_crop_scanline(&info_, &left, &width);
    if (entropy_ == JpegEntropy::ours) replace_entropy_decoder(static_cast<int>(left));
    if (wanted.y > 0) jpeg_skip_scanlines(&info_, static_cast<JDIMENSION>(wanted.y));
    return {static_cast<int>(left), wanted.y, static_cast<int>(width), wanted.height};
  }

  void replace_entropy_decoder(int left) {
    JpegEntropyDecoder::Function* const place = JpegEntropyDecoder::place_in(info_);
    if (place == nullptr || jpeg_has_multiple_scans(&info_) != FALSE) return;
    decoder_ = std::make_unique<JpegEntropyDecoder>(info_, left);
    *place = [](j_decompress_ptr info, JBLOCKROW* blocks) -> boolean {
      if (static_cast<JpegReader*>(info->client_data)->decoder_->decode_mcu(blocks)) return TRUE;
      throw IrregularScan();
    };
  }

  void read_rows(const Picture& picture) {
    const int end = picture.held.y + picture.held.height;
    std::array<JSAMPROW, 16> rows{};
    for (int y = picture.held.y; y < end;) {
      const int count = std::min(end - y, static_cast<int>(rows.size()));
      for (int i = 0; i < count; ++i) {
        rows[i] = reinterpret_cast<JSAMPROW>(picture.at(picture.held.x, y + i));
      }
      y += static_cast<int>(jpeg_read_scanlines(&info_, rows.data(), count));
    }
  }

  /// After the last row, Pillow lets libjpeg look for the end marker in what is left of the 64 KiB
  /// that it read last. A bad marker there is an error; running out is not.
  void finish() {
    constexpr std::size_t kPillowBlockBytes = 65536;
    const auto used = static_cast<std::size_t>(source_.next_input_byte - file_.data());
    source_.bytes_in_buffer =
        std::min(source_.bytes_in_buffer,
                 (kPillowBlockBytes - used % kPillowBlockBytes) % kPillowBlockBytes);
    source_.fill_input_buffer = [](j_decompress_ptr) -> boolean { return FALSE; };
    jpeg_finish_decompress(&info_);
  }

  [[noreturn]] static void fail(j_common_ptr info) {
    std::array<char, JMSG_LENGTH_MAX> text{};
    info->err->format_message(info, text.data());
    refuse_damaged("JPEG", text.data());
  }

  [[noreturn]] static boolean run_out(j_decompress_ptr info) {
    static_cast<const JpegReader*>(info->client_data)->file_.truncated();
  }

  static void skip_input(j_decompress_ptr info, long count) {
    const std::size_t bytes =
        std::min(static_cast<std::size_t>(std::max(count, 0L)), info->src->bytes_in_buffer);
    info->src->next_input_byte += bytes;
    info->src->bytes_in_buffer -= bytes;
  }

  FileBytes file_;
  JpegEntropy entropy_;
  std::unique_ptr<JpegEntropyDecoder> decoder_;
  std::unique_ptr<JpegProgressiveDecoder> progressive_;
  int scan_number_ = 0;
  jpeg_progress_mgr progress_{};
  jpeg_error_mgr errors_{};
  jpeg_source_mgr source_{};
  jpeg_decompress_struct info_{};
};

}  // namespace

std::optional<Picture> decode_jpeg_with(JpegEntropy entropy, FileBytes file, Size size, Rect wanted,
                                        Scratch<Pixel>& memory) {
  try {
    return JpegReader(file, entropy).decode(size, wanted, memory);
  } catch (const IrregularScan&) {
    return std::nullopt;
  }
}

const Codec kJpegCodec{
    [](FileBytes file) { return file.has_text(0, "\xff\xd8\xff"); },
    read_jpeg_markers,
    [](FileBytes file, const ImageHeader& header, Rect wanted, Scratch<Pixel>& memory) {
      if (file.size() >= kOwnEntropyFromBytes) {
        const auto image = decode_jpeg_with(JpegEntropy::ours, file, header.size, wanted, memory);
        if (image) return *image;
      }
      return JpegReader(file, JpegEntropy::libjpeg).decode(header.size, wanted, memory);
    },
};

}  // namespace pinfeed::vision::detail
