#include "index/names.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace pinfeed::sources {

bool is_ignored_name(std::string_view name) noexcept {
  static constexpr std::array<std::string_view, 8> kLitter{
      "__MACOSX", "Thumbs.db",  "thumbs.db",    "desktop.ini",
      "@eaDir",   "lost+found", "$RECYCLE.BIN", "System Volume Information"};
  return name.starts_with('.') || std::ranges::find(kLitter, name) != kLitter.end();
}

std::string absolute_folder(const std::filesystem::path& folder) {
  if (const std::string& url = folder.native(); is_url(url)) {
    return url.ends_with('/') && !url.ends_with("://") ? url.substr(0, url.size() - 1) : url;
  }
  storage::refuse_other_scheme(folder.native());
  // ".." stays, since after a link it does not undo the part before it.
  std::filesystem::path result;
  for (const auto& part : std::filesystem::absolute(folder.empty() ? "." : folder)) {
    if (part != "." && !part.empty()) result /= part;
  }
  return result.string();
}

std::string path_below(std::string_view root, std::string_view name) {
  if (name.starts_with('/') || is_url(name)) return std::string(name);
  storage::refuse_other_scheme(name);
  if (is_url(root)) return storage::url_below(root, name);
  std::string path;
  path.reserve(root.size() + 1 + name.size());
  path += root;
  if (!name.empty() && !root.ends_with('/')) path += '/';
  return path += name;
}

bool move_root(std::string& root, const std::filesystem::path& given) {
  if (given.empty()) return false;
  const std::string saved = std::exchange(root, absolute_folder(given));
  return absolute_folder(storage::public_path(root)) !=
         absolute_folder(storage::public_path(saved));
}

std::string remove_common_folder(StringPool& paths) {
  const std::string_view common = paths.common_prefix();
  const std::size_t cut = common.rfind('/');
  const bool is_remote = is_url(common);
  if (is_remote ? cut < common.find("://") + 3 : !common.starts_with('/')) return "/";
  const bool is_encoded = is_remote && !storage::is_s3_url(common);
  std::string folder(common.substr(0, std::max<std::size_t>(cut, 1)));
  StringPool names;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const std::string_view path = paths[i];
    const auto name = path.substr(std::min(path.find_first_not_of('/', cut), path.size()));
    names.push_back(is_encoded ? storage::percent_decoded(name) : name);
  }
  paths = std::move(names);
  return folder;
}

}  // namespace pinfeed::sources
