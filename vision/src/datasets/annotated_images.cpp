#include <fmt/core.h>

#include <unordered_map>
#include <utility>

#include <pinfeed/detail/accents.hpp>
#include <pinfeed/detail/input_file.hpp>
#include <pinfeed/detail/text.hpp>
#include <pinfeed/detail/url.hpp>
#include <pinfeed/vision/annotated_images.hpp>

#include "annotations/coco.hpp"

namespace pinfeed::vision {
namespace {

void refuse_urls(const std::string& root, const AnnotationFiles& files) {
  for (const std::string& path : {root, files.masks.native(), files.coco.native()}) {
    if (!storage::is_url(path)) continue;
    throw Error(
        "images with annotations are read from local files only.\n  Download them, or mount their "
        "bucket.");
  }
}

std::shared_ptr<const detail::CocoIndex> read_coco(const std::string& root,
                                                   const AnnotationFiles& files) {
  refuse_urls(root, files);
  const std::filesystem::path& file = files.coco;
  if (file.empty()) return nullptr;
  return std::make_shared<const detail::CocoIndex>(storage::InputFile(file).map().bytes,
                                                   file.native());
}

FileList files_of_coco(const detail::CocoIndex& coco, const std::filesystem::path& root) {
  std::vector<std::string> names;
  names.reserve(coco.images.size());
  for (const detail::CocoIndex::Entry& image : coco.images)
    names.push_back(sources::spelling_below(root.native(), image.file_name));
  return FileList::from_paths(names, {}, {}, root);
}

std::string without_extension(std::string_view name) {
  return sources::with_joined_accents(
      std::filesystem::path(name).replace_extension().lexically_normal().native());
}

/// The mask of each image, in the images' order.
std::optional<FileList> pair_masks(const FileList& images, const AnnotationFiles& files) {
  using pinfeed::detail::printable;
  // A list may mix local files and URLs, whose secrets the messages below would show.
  for (std::size_t i = 0; i < images.size(); ++i) refuse_urls(images.path(i), files);
  const std::filesystem::path& folder = files.masks;
  if (folder.empty()) return std::nullopt;
  const FileList found = FileList::scan_flat(folder, {.extensions = {".png"}});
  std::unordered_map<std::string, std::size_t> by_name;
  for (std::size_t i = 0; i < found.size(); ++i)
    by_name.emplace(without_extension(found.name(i)), i);

  std::vector<std::string> names;
  std::vector<std::size_t> missing;
  for (std::size_t i = 0; i < images.size(); ++i) {
    const auto mask = by_name.find(without_extension(images.name(i)));
    if (mask == by_name.end()) {
      missing.push_back(i);
    } else if (found.path(mask->second) == images.path(i)) {
      throw Error(fmt::format("{} would be its own mask.\n  Keep the masks in another folder.",
                              printable(images.path(i))));
    } else {
      names.emplace_back(found.name(mask->second));
    }
  }
  if (missing.empty()) return FileList::from_paths(names, {}, {}, found.root());
  throw Error(
      fmt::format("{} of {} images have no mask. The first is {}, whose mask would be {}.png.\n"
                  "  Add the masks, or give a list of the images that have one.",
                  missing.size(), images.size(), printable(images.path(missing.front())),
                  printable((folder / without_extension(images.name(missing.front()))).native())));
}

AnnotationFields fields_of_files(const AnnotationFiles& files, const detail::CocoIndex* coco) {
  if (coco == nullptr && !files.coco.empty())
    throw Error("a COCO file lists its own images.\n  Give their folder in place of a list.");
  if (coco == nullptr && files.masks.empty())
    throw Error("there are no annotations.\n  Give a folder of masks, or a COCO file.");
  return {.mask = !files.masks.empty(),
          .mask_fill = files.mask_fill,
          .boxes = coco != nullptr,
          .crowd = coco != nullptr && files.crowd,
          .keypoints = coco != nullptr ? coco->keypoints_per_object : 0,
          .collate = files.collate};
}

}  // namespace

AnnotatedImages::AnnotatedImages(const std::filesystem::path& root,
                                 const AnnotationFiles& annotations, const ImagePipeline& transform)
    : coco_(read_coco(root, annotations)),
      files_(coco_ ? files_of_coco(*coco_, root) : FileList::scan_flat(root)),
      masks_(pair_masks(files_, annotations)),
      pipeline_(transform.with_annotations(fields_of_files(annotations, coco_.get()))) {}

AnnotatedImages::AnnotatedImages(FileList files, const AnnotationFiles& annotations,
                                 const ImagePipeline& transform)
    : files_(std::move(files)),
      masks_(pair_masks(files_, annotations)),
      pipeline_(transform.with_annotations(fields_of_files(annotations, nullptr))) {}

std::map<std::int64_t, std::string> AnnotatedImages::categories() const {
  return coco_ ? coco_->categories : std::map<std::int64_t, std::string>();
}

Annotations AnnotatedImages::objects(std::size_t index) const {
  if (!coco_) return {};
  const detail::CocoIndex::Entry& image = coco_->images.at(index);
  return {.objects = image.objects, .size = image.size};
}

Schema AnnotatedImages::schema() const {
  Schema schema = pipeline_.schema();
  if (coco_) schema.push_back({"image_id", DType::int64, {}});
  return schema;
}

void AnnotatedImages::get(std::size_t index, Sample& out) const {
  Annotations annotations = objects(index);
  const std::string mask_name = mask_path(index);
  Image mask;
  if (masks_) {
    out.begin(Phase::decode);
    mask = read_mask(mask_name, pipeline_.options());
    annotations.mask = &mask;
    annotations.mask_name = mask_name;
  }
  pipeline_.load_file(files_.path(index), out, annotations);
  if (coco_) out.field<std::int64_t>("image_id")[0] = coco_->images[index].id;
}

void AnnotatedImages::will_need(std::size_t index) const {
  storage::read_ahead(files_.path(index), 0, pipeline_.options().max_file_bytes);
  if (masks_) storage::read_ahead(masks_->path(index), 0, pipeline_.options().max_file_bytes);
}

}  // namespace pinfeed::vision
