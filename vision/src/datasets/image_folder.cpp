#include <algorithm>
#include <utility>

#include <pinfeed/detail/input_file.hpp>
#include <pinfeed/detail/url.hpp>
#include <pinfeed/vision/image_folder.hpp>

#include "datasets/named_errors.hpp"

namespace pinfeed::vision {
namespace {

void load_remote_image(const ImageFolder& images, std::size_t index, Sample& out) {
  out.begin(Phase::read);
  try {
    const std::string file = images.files().read(index, images.pipeline().options().max_file_bytes);
    const auto read = [&](std::span<std::byte> room) {
      std::ranges::copy(std::as_bytes(std::span(file)), room.begin());
    };
    images.pipeline().load(file.size(), read, out);
  } catch (const SampleError& error) {
    detail::throw_with_name(error, images.describe(index));
  }
}

}  // namespace

ImageFolder::ImageFolder(const std::filesystem::path& root, ImagePipeline transform)
    : ImageFolder(FileList::scan_classes(root), std::move(transform)) {}

ImageFolder::ImageFolder(FileList files, ImagePipeline transform)
    : files_(std::move(files)), pipeline_(std::move(transform)) {}

Schema ImageFolder::schema() const {
  Schema schema = pipeline_.schema();
  if (files_.has_labels()) schema.push_back({"label", DType::int64, {}});
  return schema;
}

void ImageFolder::get(std::size_t index, Sample& out) const {
  if (is_remote()) {
    load_remote_image(*this, index, out);
  } else {
    pipeline_.load_file(path(index), out);
  }
  if (files_.has_labels()) out.field<std::int64_t>("label")[0] = files_.label(index);
}

void ImageFolder::will_need(std::size_t index) const {
  storage::read_ahead(path(index), 0, pipeline_.options().max_file_bytes);
}

void ImageFolder::locate(std::size_t index, ByteRanges& ranges) const {
  files_.locate(index, pipeline_.options().max_file_bytes, ranges);
}

std::string ImageFolder::describe(std::size_t index) const {
  return storage::public_path(path(index));
}

}  // namespace pinfeed::vision
