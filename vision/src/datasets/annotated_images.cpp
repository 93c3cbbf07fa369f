#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include <pinfeed/detail/accents.hpp>
#include <pinfeed/detail/input_file.hpp>
#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/url.hpp>
#include <pinfeed/vision/annotated_images.hpp>

#include "datasets/annotations/coco.hpp"
#include "datasets/annotations/keypoint_pairs.hpp"
#include "datasets/image_cache.hpp"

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
                                                   const AnnotationFiles& files, bool may_flip) {
  refuse_urls(root, files);
  const std::filesystem::path& file = files.coco;
  if (file.empty()) return nullptr;
  auto coco =
      std::make_shared<detail::CocoIndex>(storage::InputFile(file).map().bytes, file.native());
  if (may_flip || !files.flip_indices.empty()) detail::pair_keypoints(*coco, files.flip_indices);
  if (coco->dropped > 0) {
    pinfeed::detail::report(
        LogLevel::warning,
        "{} of the {} objects in {} are left out, since they have neither a box with an area nor a "
        "marked keypoint. The first is annotations[{}].",
        coco->dropped, coco->dropped + coco->objects.size(), file, coco->first_dropped);
  }
  return coco;
}

/// Such as "C:/data/a.jpg", a URL, or an absolute path.
bool is_rooted(std::string_view name) {
  const std::string_view first = name.substr(0, name.find('/'));
  return first.empty() || first.ends_with(':') || first == "..";
}

/// Rooted names that come from another machine lose as little of their shared beginning as it takes
/// to find the first image below `root`.
void make_local(std::vector<std::string>& names, const std::filesystem::path& root) {
  const auto exists = [&](std::string_view name) {
    std::error_code ignored;
    return std::filesystem::exists(root / sources::spelling_below(root.native(), std::string(name)),
                                   ignored);
  };
  const auto found = std::ranges::find_if(names, is_rooted);
  if (found == names.end() || exists(*found)) return;
  const std::string& first = *found;
  std::size_t shared = first.size();
  for (const std::string& name : names) {
    if (!is_rooted(name)) continue;
    shared = std::min<std::size_t>(shared, std::ranges::mismatch(first, name).in1 - first.begin());
  }
  for (std::size_t end = 1; end <= shared && end < first.size(); ++end) {
    if (first[end - 1] != '/' || first[end] == '/' || !exists(first.substr(end))) continue;
    for (std::string& name : names) name.erase(0, is_rooted(name) ? end : 0);
    return;
  }
  pinfeed::detail::fail(
      "COCO's file names the image {}, which is not below {}.\n  Give the folder that holds the "
      "images, or their folders.",
      first, root);
}

FileList files_of_coco(const detail::CocoIndex& coco, const std::filesystem::path& root) {
  std::vector<std::string> names;
  names.reserve(coco.images.size());
  for (const detail::CocoIndex::Entry& image : coco.images) names.push_back(image.file_name);
  make_local(names, root);
  for (std::string& name : names) name = sources::spelling_below(root.native(), name);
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
          .collate = files.collate,
          .find_orientation = !files.ignore_exif};
}

}  // namespace

AnnotatedImages::AnnotatedImages(const std::filesystem::path& root,
                                 const AnnotationFiles& annotations, const ImagePipeline& transform)
    : coco_(read_coco(root, annotations, transform.may_flip())),
      files_(coco_ ? files_of_coco(*coco_, root) : FileList::scan_flat(root)),
      masks_(pair_masks(files_, annotations)),
      finds_orientation_(!annotations.ignore_exif && !transform.options().exif_orientation),
      pipeline_(transform.with_annotation_files(fields_of_files(annotations, coco_.get()))) {}

AnnotatedImages::AnnotatedImages(FileList files, const AnnotationFiles& annotations,
                                 const ImagePipeline& transform)
    : files_(std::move(files)),
      masks_(pair_masks(files_, annotations)),
      finds_orientation_(!annotations.ignore_exif && !transform.options().exif_orientation),
      pipeline_(transform.with_annotation_files(fields_of_files(annotations, nullptr))) {}

std::map<std::int64_t, std::string> AnnotatedImages::categories() const {
  return coco_ ? coco_->categories : std::map<std::int64_t, std::string>();
}

std::vector<std::string> AnnotatedImages::text_ids() const {
  return coco_ ? coco_->text_ids : std::vector<std::string>();
}

std::size_t AnnotatedImages::dropped_objects() const noexcept { return coco_ ? coco_->dropped : 0; }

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
  if (coco_) out.field<std::int64_t>("image_id")[0] = coco_->images.at(index).id;
  if (pipeline_.has_mosaic()) return pipeline_.load_mosaic(*this, index, out);
  if (masks_)
    return pipeline_.load_with_mask(files_.path(index), mask_path(index), out, objects(index));
  pipeline_.load_file(files_.path(index), out, objects(index));
}

void AnnotatedImages::will_need(std::size_t index) const {
  const detail::ImageCache* cache = pipeline_.cache_.get();
  detail::will_fetch_file(files_.path(index), cache, pipeline_.options());
  if (masks_) detail::will_fetch_file(masks_->path(index), cache, pipeline_.options());
}

}  // namespace pinfeed::vision
