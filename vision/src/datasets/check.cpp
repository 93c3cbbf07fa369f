#include <pinfeed/detail/input_file.hpp>
#include <pinfeed/vision/aspect_buckets.hpp>
#include <pinfeed/vision/check.hpp>

#include "datasets/annotations/annotation_writer.hpp"
#include "datasets/check_samples.hpp"
#include "decode/codec.hpp"

namespace pinfeed::vision {
namespace {

/// Reads a data set's images as its loader would, and returns their upright sizes.
class ImageChecker {
 public:
  /// Without `decodes`, it reads no more than it needs for the size.
  ImageChecker(const DecodeOptions& options, bool decodes) : options_(options), decodes_(decodes) {}

  Size check(const ImageFolder& images, std::size_t index) {
    return upright(read_file(images.path(index)));
  }

  Size check(const AnnotatedImages& images, std::size_t index) {
    detail::ImageHeader header = read_file(images.files().path(index));
    if (!decodes_ && header.orientation == 1) return header.size;
    Annotations given = images.objects(index);
    const std::string name = images.mask_path(index);
    Image mask;
    if (!name.empty()) {
      mask = read_mask(name, options_);
      given.mask = &mask;
      given.mask_name = name;
    }
    if (images.finds_orientation()) header = detail::header_as_annotated(header, given);
    detail::check_annotations_fit(given, upright(header));
    return upright(header);
  }

  Size check(const ImageShards& images, std::size_t index) {
    if (decodes_ && images.has_labels()) images.label(index);
    const TarMember image = images.shards().at(index, images.members().image);
    return upright(read(image.size_bytes,
                        [&](std::span<std::byte> room) { images.shards().read(image, room); }));
  }

 private:
  static Size upright(const detail::ImageHeader& header) {
    return detail::Orientation::from_exif(header.orientation).turned(header.size);
  }

  template <class Fill>
  detail::ImageHeader read(std::size_t size_bytes, const Fill& fill) {
    detail::check_file_bytes(size_bytes, options_);
    const std::span room(file_.take(size_bytes), size_bytes);
    fill(room);
    const detail::FileBytes file(room);
    const detail::ImageHeader header = detail::read_image_header(file, options_);
    if (decodes_) header.codec->decode(file, header, detail::whole_rect(header.size), pixels_);
    return header;
  }

  detail::ImageHeader read_file(const std::string& path) {
    constexpr std::size_t kUsualHeaderBytes = 32 << 10;
    const auto file = storage::InputFile::of_sample(path);
    const auto fill = [&](std::span<std::byte> room) { file.read_at(0, room); };
    if (!decodes_ && file.size_bytes() > kUsualHeaderBytes) {
      try {
        // Only a JPEG is sure to have its orientation before its pixels.
        const detail::ImageHeader header = read(kUsualHeaderBytes, fill);
        if (header.codec == &detail::kJpegCodec ||
            (header.codec == &detail::kPngCodec && !options_.exif_orientation))
          return header;
      } catch (const SampleError&) {  // NOLINT(bugprone-empty-catch): the whole file decides
      }
    }
    return read(file.size_bytes(), fill);
  }

  DecodeOptions options_;
  bool decodes_;
  detail::Scratch<std::byte> file_;
  detail::Scratch<detail::Pixel> pixels_;
};

/// With `sizes`, it only finds those.
template <class Images>
std::vector<Unreadable> check_images(const Images& images, const CheckOptions& options,
                                     Size* sizes = nullptr) {
  std::vector<Unreadable> unreadable = detail::check_samples(images.size(), options, [&] {
    return [&, checker = ImageChecker(images.pipeline().options(), sizes == nullptr)](
               std::size_t index) mutable {
      const Size size = checker.check(images, index);
      if (sizes != nullptr) sizes[index] = size;
    };
  });
  for (Unreadable& sample : unreadable) sample.name = images.describe(sample.index);
  return unreadable;
}

template <class Images>
std::vector<Size> sizes_of(const Images& images) {
  std::vector<Size> sizes(images.size());
  check_images(images, {}, sizes.data());
  return sizes;
}

}  // namespace

std::vector<Unreadable> check(const ImageFolder& images, const CheckOptions& options) {
  return check_images(images, options);
}

std::vector<Unreadable> check(const ImageShards& images, const CheckOptions& options) {
  return check_images(images, options);
}

std::vector<Unreadable> check(const AnnotatedImages& images, const CheckOptions& options) {
  return check_images(images, options);
}

std::vector<Size> image_sizes(const ImageFolder& images) { return sizes_of(images); }
std::vector<Size> image_sizes(const ImageShards& images) { return sizes_of(images); }
std::vector<Size> image_sizes(const AnnotatedImages& images) { return sizes_of(images); }

}  // namespace pinfeed::vision
