#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include <pinfeed/file_list.hpp>

#include "index/string_pool.hpp"

namespace pinfeed::detail {

struct FileTable {
  std::string root;
  sources::StringPool names{};
  /// Empty, or one for each name.
  std::vector<std::int64_t> labels{};
  std::vector<std::string> classes{};
  /// Empty, or one for each name: what the listing of a bucket told.
  std::vector<std::uint64_t> sizes{};
  sources::StringPool versions{};

  // The rest is not saved.
  bool is_remote = false;
  std::uint64_t fingerprint = 0;
};

}  // namespace pinfeed::detail

namespace pinfeed::sources {

detail::FileTable scan_class_folders(const std::filesystem::path& root, const ScanOptions& options);
detail::FileTable scan_flat_folder(const std::filesystem::path& root, const ScanOptions& options);
detail::FileTable read_list_file(const std::filesystem::path& file, const ListOptions& options);

}  // namespace pinfeed::sources
