#include "data_format.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include <pinfeed/detail/gzip.hpp>
#include <pinfeed/detail/llmc_magic.hpp>
#include <pinfeed/detail/parse.hpp>
#include <pinfeed/detail/remote.hpp>
#include <pinfeed/detail/text.hpp>
#include <pinfeed/detail/url.hpp>
#include <pinfeed/file_list.hpp>
#include <pinfeed/video.hpp>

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
  constexpr std::size_t kCount = 512;
  // Opening a pipe would disturb its writer.
  if (std::error_code ignored;
      !storage::is_url(path) && !std::filesystem::is_regular_file(path, ignored))
    return {};
  try {
    const storage::InputFile file(path);
    std::string bytes = file.read_at(0, kCount);
    if (!storage::is_gzip(bytes)) return bytes;
    bytes.resize(kCount);
    bytes.resize(storage::GzipReader(file).read(bytes));
    return bytes;
  } catch (const RemoteError&) {
    throw;
  } catch (const Error&) {
    return {};
  }
}

bool is_named_as_file(const std::string& path) {
  return is_image_name(path) || is_video_name(path) ||
         has_ending(path, {".npy", ".bin", ".csv", ".tsv", ".txt"});
}

/// By its name alone, since a look would cost a request.
bool names_remote_shards(const std::string& url) {
  const std::string name = storage::public_path(url);
  return is_shard_name(name) ||
         (name.find_first_of("{*") != std::string::npos && !is_named_as_file(name));
}

/// Of a path that names no local file.
Format format_of_missing(const std::string& path, const std::error_code& error) {
  const bool is_pattern = path.find_first_of("{*?[") != std::string::npos;
  if (array_argument(path).file != path && storage::is_url(array_argument(path).file.native()))
    return Format::arrays;
  storage::refuse_other_scheme(array_argument(path).file.native());
  if (is_pattern && is_named_as_file(path)) {
    throw Error(
        fmt::format("there is no file {}, and only tar shards are found by a pattern.\n"
                    "  Name the folder, or leave off the quotes so that the shell expands it.",
                    detail::printable(path)));
  }
  if (is_shard_name(path) || is_pattern) return Format::shards;
  if (array_argument(path).file != path) return Format::arrays;
  throw Error(fmt::format("cannot open {}: {}.", detail::printable(path), error.message()));
}

}  // namespace

bool is_video_name(const std::string& name) {
  static const ScanOptions kVideos = video::video_files();
  return has_ending(storage::public_path(name), kVideos.extensions);
}

bool is_folder(const std::string& path) {
  std::error_code ignored;
  if (!storage::is_url(path)) return std::filesystem::is_directory(path, ignored);
  // These need no permission to list.
  if (names_remote_shards(path) || is_named_as_file(path) || has_ending(path, {".index", ".gz"}))
    return false;
  if (storage::public_path(path).ends_with('/')) return true;
  return storage::is_remote_folder(path);
}

bool path_exists(const std::string& path) {
  std::error_code ignored;
  return storage::is_url(path) ? storage::find_remote(path).has_value()
                               : std::filesystem::exists(path, ignored);
}

void FolderContents::add(const std::string& path, const std::string& name, bool is_subfolder) {
  if (name.starts_with('.')) return;
  if (is_subfolder) {
    has_subfolders = true;
  } else if (is_image_name(name)) {
    has_images = true;
  } else if (is_shard_name(name)) {
    has_shards = true;
  } else if (has_ending(name, {".npy", ".npy.gz"})) {
    arrays.push_back(path);
  } else if (has_ending(name, {"ubyte", "ubyte.gz"}) && name.find("-images") != std::string::npos) {
    mnist_splits.push_back(name.substr(0, name.find("-images")));
  }
}

FolderContents::FolderContents(const std::string& folder) {
  if (storage::is_url(folder)) {
    for (const storage::RemoteEntry& entry : storage::list_remote_folder(folder)) {
      add(storage::url_below(folder, entry.name), entry.name, entry.name.ends_with('/'));
    }
    return;
  }
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    std::error_code ignored;
    add(entry.path(), entry.path().filename(), entry.is_directory(ignored));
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

Format format_of_file(const std::string& file) {
  const bool is_remote = storage::is_url(file);
  if (is_remote && names_remote_shards(file)) return Format::shards;
  if (std::error_code error;
      !is_remote && !std::filesystem::exists(std::filesystem::status(file, error))) {
    return format_of_missing(file, error);
  }
  const std::string path = storage::public_path(file);
  // A server may send a list gzipped, and then has no first bytes to show.
  if (is_remote && has_ending(path, {".csv", ".tsv"})) return Format::list;
  const std::string start = first_bytes_of(file);
  if (start.starts_with("pinfeed file list ")) return Format::saved_list;
  if (start.starts_with("pinfeed tar index ")) return Format::saved_shards;
  if (start.starts_with("\x93NUMPY")) return Format::arrays;
  if (start.find(std::string_view("ustar\0", 6)) == 257 || start.find("ustar  ") == 257 ||
      is_shard_name(path)) {
    return Format::shards;
  }
  // Before IDX, whose first bytes a TGA file may share.
  if (has_ending(path, {".tga", ".psd"}) || is_video_name(path)) return Format::images;
  if (has_ending(path, {".bin", ".tokens"})) return Format::tokens;
  const bool is_idx =
      start.size() > 3 && start[0] == 0 && start[1] == 0 && start[2] >= 8 && start[2] <= 14;
  if (is_idx || has_ending(path, {".npy", ".npy.gz", ".npz", "ubyte", "ubyte.gz"}))
    return Format::arrays;
  return is_image_name(path) ? Format::images : Format::list;
}

bool has_token_header(const std::string& file) {
  return format_of_file(file) == Format::arrays || sources::is_llmc(first_bytes_of(file));
}

ArrayField array_argument(const std::string& argument) {
  const std::size_t equals = argument.find('=');
  if (equals != std::string::npos && equals > 0 && equals < argument.find('/') &&
      !path_exists(argument)) {
    return {argument.substr(0, equals), argument.substr(equals + 1)};
  }
  std::filesystem::path name = std::filesystem::path(storage::public_path(argument)).filename();
  if (name.extension() == ".gz") name = name.stem();
  return {name.extension() == ".npy" ? name.stem() : name, argument};
}

}  // namespace pinfeed::cli
