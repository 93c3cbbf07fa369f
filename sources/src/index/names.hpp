#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "index/string_pool.hpp"

namespace pinfeed::sources {

/// Hidden names, and what operating systems and file servers leave in folders.
bool is_ignored_name(std::string_view name) noexcept;

inline char ascii_lower(char c) noexcept {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}
std::string ascii_lower(std::string_view text);

/// `folder` as an absolute path without "." parts or a closing slash. Links are kept.
std::string absolute_folder(const std::filesystem::path& folder);

/// `name` if it is absolute, and otherwise `name` below `root`.
std::string path_below(std::string_view root, std::string_view name);

/// Takes the deepest folder that holds all of the absolute `paths` off them, and returns it.
std::string remove_common_folder(StringPool& paths);

}  // namespace pinfeed::sources
