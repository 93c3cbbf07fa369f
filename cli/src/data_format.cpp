#include "data_format.hpp"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <filesystem>

#include <pinfeed/detail/parse.hpp>
#include <pinfeed/detail/text.hpp>
#include <pinfeed/file_list.hpp>

namespace pinfeed::cli {
namespace {

bool has_ending(std::string_view path, const std::vector<std::string>& endings) {
  const std::string name = detail::ascii_lower(path);
  return std::ranges::any_of(endings, [&](const std::string& one) { return name.ends_with(one); });
}

bool is_image_name(const std::string& name) {
  static const ScanOptions kImages;
  return has_ending(name, kImages.extensions);
}

bool is_shard_name(const std::string& name) {
  return has_ending(name, {".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".tar.zst"});
}

/// Unpacked, if the file is gzipped. Empty if it cannot be read, which opening it will explain.
std::string first_bytes_of(const std::string& path) {
  gzFile file = gzopen(path.c_str(), "rbe");
  if (file == nullptr) return {};
  std::string bytes(512, '\0');
  bytes.resize(gzfread(bytes.data(), 1, bytes.size(), file));
  gzclose(file);
  return bytes;
}

bool path_exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

}  // namespace

FolderContents::FolderContents(const std::string& folder) {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.')) continue;
    if (std::error_code ignored; entry.is_directory(ignored)) {
      has_subfolders = true;
    } else if (is_image_name(name)) {
      has_images = true;
    } else if (is_shard_name(name)) {
      has_shards = true;
    } else if (has_ending(name, {".npy", ".npy.gz"})) {
      arrays.push_back(entry.path());
    } else if (has_ending(name, {"ubyte", "ubyte.gz"}) &&
               name.find("-images") != std::string::npos) {
      mnist_splits.push_back(name.substr(0, name.find("-images")));
    }
  }
  if (error) {
    throw Error(
        fmt::format("cannot read the folder {}: {}.", detail::printable(folder), error.message()));
  }
  std::ranges::sort(arrays);
  std::ranges::sort(mnist_splits);
}

Format FolderContents::format() const {
  if (has_shards) return Format::shards;
  if (!mnist_splits.empty()) return Format::mnist;
  if (has_images) return Format::flat;
  return arrays.empty() ? Format::automatic : Format::arrays;
}

Format format_of_file(const std::string& path) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  if (!std::filesystem::exists(status)) {
    const bool is_pattern = path.find_first_of("{*?[") != std::string::npos;
    const bool is_other_data =
        is_image_name(path) || has_ending(path, {".npy", ".bin", ".csv", ".tsv", ".txt"});
    if (path.find("://") != std::string::npos) {
      throw Error(fmt::format("{} is not a local path.\n  Download the data, or mount its bucket.",
                              detail::printable(path)));
    }
    if (is_pattern && is_other_data) {
      throw Error(
          fmt::format("there is no file {}, and only tar shards are found by a pattern.\n"
                      "  Name the folder, or leave off the quotes so that the shell expands it.",
                      detail::printable(path)));
    }
    if (is_shard_name(path) || is_pattern) return Format::shards;
    if (array_argument(path).file != path) return Format::arrays;
    throw Error(fmt::format("cannot open {}: {}.", detail::printable(path), error.message()));
  }
  const std::string start = std::filesystem::is_regular_file(status) ? first_bytes_of(path) : "";
  if (start.starts_with("pinfeed file list ")) return Format::saved_list;
  if (start.starts_with("pinfeed tar index ")) return Format::saved_shards;
  if (start.starts_with("\x93NUMPY")) return Format::arrays;
  if (start.find(std::string_view("ustar\0", 6)) == 257 || start.find("ustar  ") == 257 ||
      is_shard_name(path)) {
    return Format::shards;
  }
  // Before IDX, whose first bytes a TGA file may share.
  if (has_ending(path, {".tga", ".psd"})) return Format::images;
  if (has_ending(path, {".bin", ".tokens"})) return Format::tokens;
  const bool is_idx =
      start.size() > 3 && start[0] == 0 && start[1] == 0 && start[2] >= 8 && start[2] <= 14;
  if (is_idx || has_ending(path, {".npy", ".npy.gz", ".npz", "ubyte", "ubyte.gz"}))
    return Format::arrays;
  return is_image_name(path) ? Format::images : Format::list;
}

ArrayField array_argument(const std::string& argument) {
  const std::size_t equals = argument.find('=');
  if (equals != std::string::npos && equals > 0 && equals < argument.find('/') &&
      !path_exists(argument)) {
    return {argument.substr(0, equals), argument.substr(equals + 1)};
  }
  std::filesystem::path name = std::filesystem::path(argument).filename();
  if (name.extension() == ".gz") name = name.stem();
  return {name.extension() == ".npy" ? name.stem() : name, argument};
}

}  // namespace pinfeed::cli
