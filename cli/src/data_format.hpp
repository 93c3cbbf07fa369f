#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <pinfeed/arrays.hpp>

namespace pinfeed::cli {

enum class Format {
  automatic,
  classes,
  flat,
  /// Single image or video files.
  images,
  list,
  saved_list,
  /// Tar shards: of images if they hold any, and otherwise as `members`.
  shards,
  saved_shards,
  members,
  arrays,
  tokens,
  mnist,
};

bool is_video_name(const std::string& name);

/// Also for a prefix on S3.
bool is_folder(const std::string& path);
bool path_exists(const std::string& path);

/// What lies directly in a folder.
struct FolderContents {
  bool has_subfolders = false;
  bool has_images = false;
  bool has_shards = false;
  /// Both in byte order.
  std::vector<std::string> arrays{};
  std::vector<std::string> mnist_splits{};

  explicit FolderContents(const std::string& folder);

  /// Going by the files alone. `automatic` if there is nothing to load.
  Format format() const;

 private:
  void add(const std::string& path, const std::string& name, bool is_subfolder);
};

/// Of a file, from its first bytes where they tell, and of a pattern. Throws Error if it is
/// missing.
Format format_of_file(const std::string& file);

/// Whether a file of tokens tells how wide they are.
bool has_token_header(const std::string& file);

/// "NAME=FILE", or a FILE that is named after its stem.
ArrayField array_argument(const std::string& argument);

}  // namespace pinfeed::cli
