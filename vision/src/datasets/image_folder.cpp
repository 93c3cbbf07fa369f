#include <utility>

#include <pinfeed/detail/input_file.hpp>
#include <pinfeed/vision/image_folder.hpp>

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
  pipeline_.load_file(path(index), out);
  if (files_.has_labels()) out.field<std::int64_t>("label")[0] = files_.label(index);
}

void ImageFolder::will_need(std::size_t index) const {
  storage::read_ahead(path(index), 0, pipeline_.options().max_file_bytes);
}

}  // namespace pinfeed::vision
