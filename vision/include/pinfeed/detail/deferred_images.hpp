#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <pinfeed/detail/batch_table.hpp>
#include <pinfeed/schema.hpp>
#include <pinfeed/vision/annotations.hpp>
#include <pinfeed/vision/transform.hpp>

// Images that a Python data set transforms with defer(). What takes a file's name throws a
// SampleError that begins with it, unless it is empty.

namespace pinfeed::vision::detail {

struct Recipe;

/// An encoded file, with the seed of its draws.
struct SeededFile {
  std::span<const std::byte> bytes;
  std::string_view name;
  std::uint64_t seed = 0;
};

/// An image whose draws are made, and whose pixels may be left to the GPU.
struct DeferredImage {
  /// Of a view, or of one that is padded to `room`.
  Shape shape(std::size_t view, Size room = {}) const;
  /// Writes one view. The first call decodes all of them, which then travel as pixels.
  void render(std::size_t view, std::byte* out);
  /// Of the whole file, the seed and the recipe.
  std::uint64_t digest() const;
  /// Of 64 of the file's bytes and the seed, as the states of version 0.1 hold it.
  std::uint64_t sampled_digest() const;
  /// If it is decoded, and its pixels take less memory. The digests stay.
  void drop_needless_file();

  std::shared_ptr<const Recipe> recipe;
  /// Unless it is replaced, this is the caller's memory, which must outlive it.
  std::shared_ptr<MovableFile> file;
  std::uint64_t seed = 0;
  std::uint64_t recipe_digest = 0;
  /// An image table, in which program n is view n. Its placements lack their levels.
  std::vector<std::byte> table{};
  /// What render() has replaced. A batch's table may point into it.
  std::vector<std::byte> first_table{};
  /// Both, once the file is dropped.
  std::optional<std::array<std::uint64_t, 2>> digests{};
};

/// Puts views of deferred images into a batch's table. The images must outlive that.
class DeferredPlacer {
 public:
  explicit DeferredPlacer(BatchTable& table) : table_(table.writer()) {}

  /// With a `room`, the view is padded to that size with zeros. Throws Error.
  void place(const DeferredImage& image, std::size_t view, std::uint32_t tensor,
             std::size_t offset_bytes, Size room = {});

 private:
  TableWriter& table_;
  /// The number of each image's first program.
  std::unordered_map<const DeferredImage*, std::int32_t> programs_;
  /// Where each view's levels are in the table.
  std::unordered_map<const void*, std::uint64_t> levels_;
};

/// How a mask follows its image.
struct MaskSampling {
  std::uint8_t fill = 255;
  /// Resizes as torch does, from each pixel's corner, where Pillow takes its centre.
  bool as_torch = false;
  /// For a step that has no fill of its own, as CenterCrop.
  std::uint8_t implicit_fill = fill;
};

/// The objects of one image, as arrays.
struct ObjectArrays {
  /// Left, top, right and bottom.
  std::span<float> boxes;
  /// x, y and visibility, with the same number of points for each box.
  std::span<float> keypoints;
  std::span<const int> flip_indices;
};

/// The views of one deferred transform. It refuses 16-bit grey as an UnsupportedImage.
class DeferredRecipe {
 public:
  /// `description` stands for the views in digests. Throws StepError.
  DeferredRecipe(std::vector<Transform> views, bool exif_orientation, std::string_view description);

  /// A side that depends on the image is `variable`.
  std::vector<Shape> shapes() const;
  bool may_flip() const noexcept;

  /// Writes each view to its place in `out`.
  void render(const SeededFile& file, std::span<std::byte* const> out) const;
  /// What the kernels cannot decode is decoded now, and so with `verifies` is a file in which
  /// decoding could fail. `was_decoded` says that the file only wraps the caller's pixels.
  DeferredImage defer(const SeededFile& file, bool was_decoded, bool verifies) const;

  // These make the image's draws once more, which reads only its header.

  void move_mask(const SeededFile& file, std::size_t view, const Annotations& given,
                 MaskSampling sampling, std::uint8_t* out) const;
  /// In place, through the view's first `steps` steps. Returns which objects are still there.
  std::vector<bool> move_objects(const SeededFile& file, std::size_t view, std::size_t steps,
                                 const ObjectArrays& objects) const;

 private:
  std::shared_ptr<const Recipe> recipe_;
  std::uint64_t digest_;
};

/// Reads a file into the memory that `room` gives for its size.
void read_image_file(const std::string& path,
                     const std::function<std::span<std::byte>(std::size_t size_bytes)>& room);

/// Refuses a JPEG with too many scans, on which Pillow would work for hours.
void check_scans(std::span<const std::byte> file, std::string_view name);

/// Whether the file is a baseline JPEG of grey or RGB. False says nothing.
bool is_plain_jpeg(std::span<const std::byte> file);

}  // namespace pinfeed::vision::detail
