#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace pinfeed::test {

struct Sampling {
  int components = 3;
  int luma_across = 1;
  int luma_down = 1;
  int chroma_across = 1;
  int chroma_down = 1;
};

/// Grey, 4:4:4, 4:2:2, 4:2:0 and 4:4:0, and other ways that encoders have of writing them.
const std::vector<Sampling>& covered_samplings();

enum class Scene {
  photo,  ///< gradients, edges and grain
  noise,  ///< the longest codes, and blocks without an end-of-block code
  flat,   ///< the shortest MCUs, in a pattern that repeats
  page,   ///< strips of photo between blank ones
};

struct JpegRecipe {
  int width = 64;
  int height = 48;
  Sampling sampling{};
  int quality = 85;
  int restart_interval = 0;
  bool optimised = false;
  Scene scene = Scene::photo;
  bool progressive = false;
  bool rgb = false;
  /// A pair of Huffman tables for each component. Needs `optimised`.
  bool three_tables = false;
  /// The chroma's Huffman tables are copies of the luma's.
  bool copied_tables = false;
};

/// Encoded by libjpeg. Low qualities have 16-bit quantisation tables.
std::string make_jpeg(const JpegRecipe& recipe);

/// libjpeg's RGB pixels, or nothing if it fails or warns.
std::optional<std::vector<std::uint8_t>> libjpeg_pixels(const std::string& file);

}  // namespace pinfeed::test
