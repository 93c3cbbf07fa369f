#include <fmt/core.h>
#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <mutex>

#include <pinfeed/detail/input_file.hpp>
#include <pinfeed/detail/parallel_scope.hpp>
#include <pinfeed/vision/check.hpp>

#include "datasets/annotations/annotation_writer.hpp"
#include "decode/codec.hpp"

namespace pinfeed::vision {
namespace {

class ImageChecker {
 public:
  explicit ImageChecker(const DecodeOptions& options) : options_(options) {}

  template <class Read>
  detail::ImageHeader decode(std::size_t size_bytes, const Read& read) {
    detail::check_file_bytes(size_bytes, options_);
    const std::span room(file_.take(size_bytes), size_bytes);
    read(room);
    const detail::FileBytes file(room);
    const detail::ImageHeader header = detail::read_image_header(file, options_);
    header.codec->decode(file, header, detail::whole_rect(header.size), pixels_);
    return header;
  }

  detail::ImageHeader decode_file(const std::string& path) {
    const auto file = storage::InputFile::of_sample(path);
    return decode(file.size_bytes(), [&](std::span<std::byte> room) { file.read_at(0, room); });
  }

  void check(const ImageFolder& images, std::size_t index) { decode_file(images.path(index)); }

  void check(const AnnotatedImages& images, std::size_t index) {
    detail::ImageHeader header = decode_file(images.files().path(index));
    Annotations given = images.objects(index);
    const std::string name = images.mask_path(index);
    Image mask;
    if (!name.empty()) {
      mask = read_mask(name, options_);
      given.mask = &mask;
      given.mask_name = name;
    }
    if (images.finds_orientation()) header = detail::header_as_annotated(header, given);
    const auto turn = detail::Orientation::from_exif(header.orientation);
    detail::check_annotations_fit(given, turn.turned(header.size));
  }

  void check(const ImageShards& images, std::size_t index) {
    if (images.has_labels()) images.label(index);
    const TarMember image = images.shards().at(index, images.members().image);
    decode(image.size_bytes, [&](std::span<std::byte> room) { images.shards().read(image, room); });
  }

 private:
  DecodeOptions options_;
  detail::Scratch<std::byte> file_;
  detail::Scratch<detail::Pixel> pixels_;
};

using CheckOne = std::function<void(ImageChecker&, std::size_t)>;

/// The names are left to the caller.
std::vector<Unreadable> check_in_parallel(std::size_t total, const DecodeOptions& limits,
                                          const CheckOptions& options, const CheckOne& check_one) {
  if (options.threads < 0) {
    throw Error(fmt::format("threads is {}, and must be 0 or more.", options.threads));
  }
  std::mutex mutex;
  std::vector<Unreadable> unreadable;
  std::size_t done = 0;
  const auto check_range = [&](const tbb::blocked_range<std::size_t>& range) {
    ImageChecker checker(limits);
    for (std::size_t index = range.begin(); index < range.end(); ++index) {
      if (tbb::is_current_task_group_canceling()) return;
      try {
        check_one(checker, index);
      } catch (const SampleError& error) {
        const std::lock_guard lock(mutex);
        unreadable.push_back({.index = index, .reason = error.what()});
      }
      const std::lock_guard lock(mutex);
      if (options.on_progress) options.on_progress(++done, total);
    }
  };
  constexpr int kMostThreads = 256;
  pinfeed::detail::run_in_parallel_scope(std::min(options.threads, kMostThreads), [&] {
    tbb::parallel_for(tbb::blocked_range<std::size_t>(0, total), check_range);
  });
  std::ranges::sort(unreadable, {}, &Unreadable::index);
  return unreadable;
}

template <class Images>
std::vector<Unreadable> check_images(const Images& images, const CheckOptions& options) {
  std::vector<Unreadable> unreadable = check_in_parallel(
      images.size(), images.pipeline().options(), options,
      [&](ImageChecker& checker, std::size_t index) { checker.check(images, index); });
  for (Unreadable& sample : unreadable) sample.name = images.describe(sample.index);
  return unreadable;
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

}  // namespace pinfeed::vision
