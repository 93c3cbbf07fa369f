#include <utility>

#include <pinfeed/detail/input_file.hpp>
#include <pinfeed/detail/url.hpp>
#include <pinfeed/vision/image_folder.hpp>

#include "datasets/image_cache.hpp"
#include "decode/named_errors.hpp"

namespace pinfeed::vision {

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
  is_remote() ? get_remote(index, out) : pipeline_.load_file(path(index), out);
  if (files_.has_labels()) out.field<std::int64_t>("label")[0] = files_.label(index);
}

void ImageFolder::get_remote(std::size_t index, Sample& out) const {
  const std::size_t most_bytes = pipeline_.options().max_file_bytes;
  const auto open = [&](const detail::TakeFile& take) {
    detail::give_bytes(std::as_bytes(std::span<const char>(files_.read(index, most_bytes))), take);
  };
  ByteRanges place;
  files_.locate(index, most_bytes, place);
  const storage::Object unknown{path(index)};
  try {
    pipeline_.load({place.empty() ? unknown : *place[0].object, 0, open}, out);
  } catch (const SampleError& error) {
    detail::throw_with_name(error, describe(index));
  }
}

void ImageFolder::will_need(std::size_t index) const {
  detail::will_fetch_file(path(index), pipeline_.cache_.get(), pipeline_.options());
}

void ImageFolder::locate(std::size_t index, ByteRanges& ranges) const {
  const std::size_t before = ranges.size();
  files_.locate(index, pipeline_.options().max_file_bytes, ranges);
  if (pipeline_.cache_ && ranges.size() > before &&
      pipeline_.cache_->holds(*ranges.back().object, 0))
    ranges.pop_back();
}

std::string ImageFolder::describe(std::size_t index) const {
  return storage::public_path(path(index));
}

LabelNames ImageFolder::label_names() const {
  LabelNames names;
  for (const std::string& name : classes()) names.emplace(std::ssize(names), name);
  return names;
}

}  // namespace pinfeed::vision
