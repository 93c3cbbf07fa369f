#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <pinfeed/pinfeed.hpp>
#include <pinfeed/vision.hpp>

#include "support/errors.hpp"
#include "support/files.hpp"

namespace pinfeed::vision::test {

using pinfeed::test::error_of;
using pinfeed::test::read_file;
using pinfeed::test::real_data;
using pinfeed::test::says;
using pinfeed::test::TempFolder;

using Paths = std::vector<std::string>;

/// One view of one image, from either side.
struct Outcome {
  /// Empty for a file that was refused.
  std::string bytes;
  /// The crop, and then the flips.
  std::array<double, 6> geometry{};
  /// From Pillow only.
  Size size;
  /// From the loader only: what its draws came from.
  std::uint64_t seed = 0;
};

/// All files below `folder`, sorted.
Paths files_below(const std::filesystem::path& folder);
/// Has make_images.py fill `folder`.
Paths make_images(std::string_view kind, const TempFolder& folder);
/// An image with detail at every scale.
Image textured_image(int width, int height, std::uint64_t seed = 0);
Image decode_text(std::string_view file, const DecodeOptions& options = {});
std::string bytes_of(const Tensor& tensor);

/// The function that pillow_reference.py takes every Apply for.
Apply invert_step();

/// Loads each file through a DataLoader. The result has each view of the first file, and so on.
std::vector<Outcome> load_views(const Paths& files, std::vector<Transform> views,
                                const DecodeOptions& decode = {}, LoaderOptions options = {});

std::vector<Outcome> decode_with_pillow(const Paths& files, bool exif_orientation = false);

/// Expects every view to have Pillow's bytes and geometry, and the same files to be refused.
/// Returns the number of files that were.
std::size_t expect_views_equal_pillow(const Paths& files, const std::vector<Transform>& views,
                                      const DecodeOptions& decode = {},
                                      const LoaderOptions& options = {});

/// Chains of one to five steps of every kind, in every order.
std::vector<Transform> random_chains(int count, std::uint64_t seed);

}  // namespace pinfeed::vision::test
