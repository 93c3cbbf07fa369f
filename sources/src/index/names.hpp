#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <pinfeed/detail/parse.hpp>
#include <pinfeed/detail/url.hpp>

#include "index/string_pool.hpp"

namespace pinfeed::sources {

using detail::ascii_lower;
using storage::is_url;

/// Hidden names, and what operating systems and file servers leave in folders.
bool is_ignored_name(std::string_view name) noexcept;

/// `folder` as an absolute path without "." parts or a closing slash. Links and URLs are kept.
std::string absolute_folder(const std::filesystem::path& folder);

/// `name` if it is absolute or a URL, and otherwise `name` below `root`.
std::string path_below(std::string_view root, std::string_view name);

/// Sets `root` to `given`, unless that is empty. Returns whether it now names another place.
bool move_root(std::string& root, const std::filesystem::path& given);

/// Takes the deepest folder that holds all of the absolute `paths` off them, and returns it.
/// URLs must have no query.
std::string remove_common_folder(StringPool& paths);

}  // namespace pinfeed::sources
