#pragma once

#include <array>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include <pinfeed/vision/annotated_images.hpp>

#include "datasets/annotations/mask_mover.hpp"
#include "datasets/image_cache.hpp"
#include "program/program_builder.hpp"
#include "table/table_writer.hpp"

namespace pinfeed::vision::detail {

/// Makes one image with annotations out of four, for the steps after Mosaic. It uses its memory
/// again for the next sample.
class MosaicRun {
 public:
  struct Setup {
    const Mosaic& step;
    const AnnotatedImages& images;
    /// May be null.
    const ImageCache* cache;
    std::uint8_t mask_fill;
  };

  /// Draws the three other images and the layout, and reads the files. Throws SampleError.
  void draw(const Setup& setup, std::size_t index, Sample& out);

  const Annotations& annotations() const noexcept { return annotations_; }
  /// Returns the programs of the mosaic's upper and lower half. Only the visible part of a file is
  /// decoded.
  std::array<std::int32_t, 2> add_to(TableWriter& table,
                                     const std::function<Decoder(FileBytes)>& decoder_for);

 private:
  struct Tile {
    std::string path;
    Scratch<std::byte> memory;
    FileBytes file;
    ImageHeader header;
    Size upright;
    /// The resized image, and what the mosaic shows of it, in the mosaic.
    Rect whole;
    Rect shown;

    Rect window() const { return shifted_rect(shown, -whole.x, -whole.y); }
  };

  static void read(const Setup& setup, const Annotations& given, Tile& tile);
  void add_objects(const Annotations& given, const Tile& tile);
  void add_mask(const Image& mask, const Tile& tile);

  Size size_;
  Pixel fill_ = 0;
  std::array<Tile, 4> tiles_;
  ProgramBuilder builder_;

  Annotations annotations_;
  std::vector<Object> objects_;
  /// By object.
  std::deque<std::vector<Keypoint>> keypoints_;
  Image mask_;
  MaskMover mask_mover_;
  Scratch<std::uint8_t> tile_mask_;
};

}  // namespace pinfeed::vision::detail
