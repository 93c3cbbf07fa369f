#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include <pinfeed/detail/text.hpp>

#include "data_flags.hpp"
#include "output.hpp"

namespace pinfeed::cli {
namespace {

std::string first_members(const TarIndex& index) {
  constexpr std::size_t kMostBytes = 100;
  std::string names;
  for (const TarMember& member : index.members(0)) {
    if (names.size() > kMostBytes) return names + " and more";
    names += (names.empty() ? "" : ", ") + detail::printable(member.extension);
  }
  return names;
}

class DataOpener {
 public:
  explicit DataOpener(const DataFlags& flags) : flags_(&flags), first_(flags.paths.front()) {}

  Data open() const {
    const vision::AnnotationFiles& annotations = flags_->annotations;
    if (annotations.crowd && annotations.coco.empty()) throw UsageError("--crowd needs --coco");
    if (annotations.mask_fill != vision::AnnotationFiles().mask_fill && annotations.masks.empty())
      throw UsageError("--mask-fill needs --masks");
    if (!annotations.coco.empty()) return coco();
    if (!annotations.masks.empty() && flags_->format == Format::automatic && is_folder(first_))
      return open_as(Format::flat);
    if (flags_->format != Format::automatic) return open_as(flags_->format);
    if (flags_->tokens.window > 0 || flags_->tokens.dtype) return open_as(Format::tokens);
    if (flags_->paths.size() == 1 && is_folder(first_)) return open_folder();
    const auto format_of = [](const std::string& path) {
      return is_folder(path) ? FolderContents(path).format() : format_of_file(path);
    };
    const Format format = format_of(first_);
    for (const std::string& path : flags_->paths) {
      if (format_of(path) != format) {
        throw UsageError(fmt::format("{} and {} are different kinds of data", first_, path));
      }
    }
    return open_as(format);
  }

 private:
  /// Class folders come first, since archives and labels often lie beside what they held.
  Data open_folder() const {
    const FolderContents contents(first_);
    const Format format = has_own_extensions() ? Format::flat : contents.format();
    if (format == Format::automatic) return open_as(Format::classes);
    std::optional<FileList> classes;
    try {
      if (contents.has_subfolders) classes = FileList::scan_classes(first_, flags_->scan);
    } catch (const RemoteError&) {
      throw;
    } catch (const Error&) {
      // Unless the subfolders hold images, the files beside them are the data.
      if (format == Format::flat && has_images_in_subfolders()) throw;
    }
    if (classes) {
      refuse_flags_of_other_data(Format::classes);
      return images(*classes);
    }
    Data data = open_as(format);
    if (format == Format::flat) {
      tell(fmt::format("{} has {} but no class folders, so there are no labels.", first_,
                       std::holds_alternative<video::VideoFolder>(data) ? "videos" : "images"));
    }
    return data;
  }

  bool has_images_in_subfolders() const {
    const FileList files = FileList::scan_flat(first_, flags_->scan);
    // The folder's own files come first.
    return files.name(files.size() - 1).find('/') != std::string_view::npos;
  }

  bool has_own_extensions() const { return flags_->scan.extensions != ScanOptions().extensions; }

  /// Ignoring one would give other data than was asked for.
  void refuse_flags_of_other_data(Format format) const {
    const auto refuse = [this](bool is_misplaced, std::string_view flag, std::string_view data) {
      if (!is_misplaced) return;
      throw UsageError(fmt::format("{} is for {}, and {} is not read as that", flag, data, first_));
    };
    const DataFlags& given = *flags_;
    const bool is_list = format == Format::list;
    const bool is_tokens = format == Format::tokens;
    const bool is_shards = format == Format::shards || format == Format::saved_shards;
    const bool is_saved = format == Format::saved_list || format == Format::saved_shards ||
                          ((is_shards || format == Format::members) && is_saved_shards());
    refuse(!is_list && !is_saved && !given.root.empty(), "--root", "a list or a saved index");
    const bool is_scanned =
        (format == Format::classes || format == Format::flat) && is_folder(first_);
    refuse(!is_scanned && has_own_extensions(), "--extensions", "a folder of images");
    refuse(!is_list && !given.list.path_column.empty(), "--path-column", "a list");
    refuse(!is_list && !given.list.label_column.empty(), "--label-column", "a list");
    refuse(!is_list && !given.list.encoding.empty(), "--encoding", "a list");
    refuse(!is_list && format != Format::classes && !given.list.classes.empty(), "--classes",
           "a list or class folders");
    refuse(!is_shards && !given.image_member.empty(), "--image-member", "shards of images");
    refuse(!is_shards && !given.label_member.empty(), "--label-member", "shards of images");
    const bool is_files = is_list || format == Format::classes || format == Format::flat ||
                          format == Format::images || format == Format::saved_list;
    refuse(!is_files && !given.annotations.masks.empty(), "--masks", "image files");
    refuse(!is_files && !is_shards && !given.clip_flag.empty(), given.clip_flag, "videos");
    refuse(!is_shards && !given.video_member.empty(), "--video-member", "shards of videos");
    refuse(format != Format::mnist && !given.mnist_split.empty(), "--split", "an MNIST folder");
    for (const auto& [is_given, flag] :
         {std::pair(given.tokens.window > 0, "--window"),
          std::pair(given.tokens.dtype.has_value(), "--token-dtype"),
          std::pair(given.tokens.stride > 0, "--stride"),
          std::pair(given.tokens.targets, "--targets"),
          std::pair(given.tokens.offset_bytes > 0, "--token-offset")}) {
      refuse(!is_tokens && is_given, flag, "tokens in a --window");
    }
  }

  bool is_saved_shards() const {
    return flags_->paths.size() == 1 && !is_folder(first_) &&
           format_of_file(first_) == Format::saved_shards;
  }

  Data open_as(Format format) const {
    refuse_flags_of_other_data(format);
    if (format == Format::shards || format == Format::members || format == Format::saved_shards) {
      return shards(format == Format::members);
    }
    if (format == Format::arrays) return arrays();
    if (format == Format::tokens) return tokens();
    if (format == Format::images ||
        (format == Format::flat && !is_folder(first_) && format_of_file(first_) == Format::images))
      return images(FileList::from_paths(flags_->paths));
    if (flags_->paths.size() > 1) {
      throw UsageError("only shards, arrays, token files and images can be given several at once");
    }
    if (format == Format::mnist) return mnist();
    if (format == Format::flat) return images(FileList::scan_flat(first_, flags_->scan));
    if (format == Format::saved_list) return images(FileList::load(first_, flags_->root));
    if (format == Format::classes) return images(FileList::scan_classes(first_, flags_->scan));
    ListOptions options = flags_->list;
    options.root = flags_->root;
    options.max_file_bytes = std::max(options.max_file_bytes, flags_->decode.max_file_bytes);
    return images(FileList::read_list(first_, options));
  }

  vision::ImagePipeline pipeline() const { return {flags_->views(), flags_->decode}; }

  video::ClipOptions clips() const {
    if (!flags_->annotations.masks.empty() || !flags_->annotations.coco.empty())
      throw UsageError("--masks and --coco are for images, and not for videos");
    if (flags_->recipe == vision::detail::NamedRecipe::buckets)
      throw UsageError("--transform buckets is for images, and not for videos");
    video::ClipOptions options = flags_->clips;
    if (flags_->recipe == vision::detail::NamedRecipe::eval)
      options.sampling = video::Sampling::even;
    return options;
  }

  Data images(FileList files) const {
    if (!flags_->clip_flag.empty() || is_video_name(files.path(0)))
      return video::VideoFolder(std::move(files), clips(), flags_->views());
    if (flags_->annotations.masks.empty()) return vision::ImageFolder(std::move(files), pipeline());
    return vision::AnnotatedImages(std::move(files), flags_->annotations, pipeline());
  }

  Data coco() const {
    if (flags_->paths.size() > 1 || !is_folder(first_) || flags_->format != Format::automatic)
      throw UsageError("with --coco, DATA is the one folder that its file names start from");
    refuse_flags_of_other_data(Format::images);
    if (!flags_->clip_flag.empty()) clips();
    return vision::AnnotatedImages(first_, flags_->annotations, pipeline());
  }

  Data shards(bool is_raw) const {
    const TarIndex index = is_saved_shards() ? TarIndex::load(first_, flags_->root, flags_->tar)
                                             : TarIndex::scan_all(flags_->paths, flags_->tar);
    if (is_raw) return RawShards{index};
    vision::ShardMembers members{.label = flags_->label_member};
    const auto is_image = [&](const std::string& extension) {
      return (';' + members.image + ';').find(';' + extension + ';') != std::string::npos;
    };
    const auto is_video = [](const std::string& extension) {
      return is_video_name('.' + extension);
    };
    if (!flags_->clip_flag.empty() ||
        (flags_->image_member.empty() && std::ranges::none_of(index.extensions(), is_image) &&
         std::ranges::any_of(index.extensions(), is_video)))
      return video::VideoFolder(index, clips(), flags_->views(),
                                {flags_->video_member, members.label});
    if (!flags_->image_member.empty()) {
      members.image = flags_->image_member;
    } else if (members.label.empty() && std::ranges::none_of(index.extensions(), is_image)) {
      tell(fmt::format(
          "no member is named as an image, so all are read as bytes. The first sample has {}.\n"
          "  To decode one of them, name it with --image-member.",
          first_members(index)));
      return RawShards{index};
    }
    vision::ImageShards shards(index, pipeline(), members);
    if (!shards.has_labels()) {
      tell(fmt::format(
          "no member is named cls, so there are no labels. The first sample has {}.\n"
          "  If one of them holds the label as a whole number, name it with --label-member.",
          first_members(index)));
    }
    return shards;
  }

  Data arrays() const {
    std::vector<ArrayField> fields;
    std::vector<std::filesystem::path> files;
    for (const std::string& path : flags_->paths) {
      for (const std::string& one :
           is_folder(path) ? FolderContents(path).arrays : std::vector{path}) {
        fields.push_back(array_argument(one));
        files.push_back(fields.back().file);
      }
    }
    if (fields.size() == 1 && files.front() == first_) return single_array();
    return Arrays{open_arrays(fields, flags_->tokens.array), files};
  }

  /// MNIST's images bring their labels along.
  Data single_array() const {
    const std::filesystem::path file = first_;
    std::string name = file.filename();
    const std::size_t at = name.find("-images");
    if (at != std::string::npos && name.find("idx3", at) != std::string::npos) {
      name.replace(name.find("idx3", at), 4, "idx1").replace(at, 7, "-labels");
      if (const auto labels = file.parent_path() / name; path_exists(labels)) {
        return Arrays{open_arrays({{"image", file}, {"label", labels, true}}, flags_->tokens.array),
                      {file, labels}};
      }
    }
    return Arrays{open_array(file, flags_->tokens.array), {file}};
  }

  Data mnist() const {
    std::string split = flags_->mnist_split;
    if (split.empty()) {
      const std::vector<std::string> splits = FolderContents(first_).mnist_splits;
      const auto train = std::ranges::find_if(
          splits, [](const std::string& name) { return name.ends_with("train"); });
      split = train != splits.end() ? *train : splits.empty() ? "train" : splits.front();
    }
    return Arrays{open_mnist(first_, split, flags_->tokens.array)};
  }

  Data tokens() const {
    if (flags_->tokens.window == 0) {
      throw UsageError("a token file needs --window and, unless it has a header, --token-dtype");
    }
    std::vector<AnyDataset> parts;
    for (const std::string& path : flags_->paths) {
      if (!flags_->tokens.dtype && !has_token_header(path)) {
        throw UsageError(fmt::format("{} has no header, so it needs --token-dtype", path));
      }
      parts.push_back(open_tokens(path, flags_->tokens));
    }
    return Arrays{parts.size() == 1 ? parts.front() : concatenate(parts),
                  {flags_->paths.begin(), flags_->paths.end()}};
  }

  const DataFlags* flags_;
  std::string first_;
};

bool has_files(const std::string& folder, const ScanOptions& options) {
  try {
    FileList::scan_flat(folder, options);
    return true;
  } catch (const RemoteError&) {
    throw;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Data DataFlags::open() const {
  const std::string& first = paths.front();
  const auto may_be_videos = [&] {
    return scan.extensions == ScanOptions().extensions && paths.size() == 1 && is_folder(first) &&
           !FolderContents(first).has_shards;
  };
  DataFlags videos = *this;
  videos.scan.extensions = video::video_files().extensions;
  if (!clip_flag.empty() && may_be_videos()) return DataOpener(videos).open();
  try {
    return DataOpener(*this).open();
  } catch (const RemoteError&) {
    throw;
  } catch (const Error&) {
    // A folder that has videos, and no image at all, needs no flag.
    if (!may_be_videos() || has_files(first, scan) || !has_files(first, videos.scan)) throw;
  }
  return DataOpener(videos).open();
}

std::vector<vision::Transform> DataFlags::views() const {
  using enum vision::detail::NamedRecipe;
  std::vector<vision::Transform> made =
      views_of(recipe, image_size > 0 ? image_size : usual_size(recipe), dtype, layout, arithmetic);
  for (vision::Transform& view : made) {
    view.record_geometry = record_geometry;
    if (!as_list || (recipe != detection && recipe != buckets)) continue;
    view.collate = Collate::list;
    view.size_divisible = 1;
  }
  return made;
}

LoaderOptions DataFlags::with_order(LoaderOptions options, const Data& data) const {
  if (recipe != vision::detail::NamedRecipe::buckets) return options;
  if (options.sampler)
    throw UsageError("--transform buckets has an order of its own, so leave --block-shuffle out");
  const auto order = [&](const auto& images) {
    if constexpr (requires { vision::image_sizes(images); }) {
      options.shuffle = false;
      options.sampler = vision::aspect_bucket_sampler(
          vision::image_sizes(images),
          std::get<vision::ResizeToBucket>(views()[0].steps[0]).buckets);
    }
  };
  std::visit(order, data);
  return options;
}

AnyDataset dataset_of(const Data& data) {
  if (const auto* folder = std::get_if<vision::ImageFolder>(&data)) return *folder;
  if (const auto* shards = std::get_if<vision::ImageShards>(&data)) return *shards;
  if (const auto* annotated = std::get_if<vision::AnnotatedImages>(&data)) return *annotated;
  if (const auto* videos = std::get_if<video::VideoFolder>(&data)) return *videos;
  if (const auto* raw = std::get_if<RawShards>(&data)) return tar_members(raw->index);
  return std::get<Arrays>(data).dataset;
}

}  // namespace pinfeed::cli
