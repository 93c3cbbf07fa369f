#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "decode/decoder.hpp"
#include "program/program.hpp"
#include "table/recorded/held_bytes.hpp"

namespace pinfeed::vision::detail {

class TableWriter;

/// A copy of an encoded file that is decoded only when a table needs it.
class PictureFile {
 public:
  /// Null unless it has 8 bits, and check_for_damage() leaves it to the GPU. A PNG with a palette
  /// or alpha gives its RGB.
  static std::unique_ptr<PictureFile> if_sound(FileBytes file, std::string name);

  PictureFile(FileBytes file, std::string name, const Decoder& decoder, int channels);

  Size size() const noexcept { return header_.size; }
  int channels() const noexcept { return channels_; }
  int exif_orientation() const;
  std::size_t held_bytes() const noexcept { return held_.own(); }

  /// A file that the CPU needs a second time is decoded whole, and may keep its pixels.
  Input add_to(TableWriter& table, bool is_for_gpu);

 private:
  std::unique_ptr<std::uint8_t[]> memory_;
  FileBytes bytes_;
  std::string name_;
  ImageHeader header_;
  Decoder decoder_;
  int channels_;
  HeldBytes held_;

  std::atomic<bool> was_decoded_ = false;
  std::mutex decoding_;
  Scratch<Pixel> pixel_memory_;
  Picture pixels_;
};

}  // namespace pinfeed::vision::detail
