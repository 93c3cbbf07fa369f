#include <map>
#include <set>

#include <pinfeed/detail/accents.hpp>
#include <pinfeed/detail/read_scope.hpp>
#include <pinfeed/detail/remote.hpp>

#include "lists/list.hpp"

namespace pinfeed::sources {
namespace {

/// What each path lacks to be a file's, which is "" if it is one.
using Extensions = std::map<std::string, std::set<std::string>>;

/// Each extension of each costs a request, so the other IDs below a URL get the same extension.
constexpr std::size_t kRemoteIds = 16;

Extensions ask_server(const detail::FileTable& table) {
  std::vector<std::string> all = ScanOptions().extensions;
  all.insert(all.end(), {"", ".JPG", ".JPEG", ".PNG"});
  std::vector<char> exists(std::min(table.names.size(), kRemoteIds) * all.size());
  const auto url = [&](std::size_t i, const std::string& extension) {
    return path_below(table.root, std::string(table.names[i / all.size()]) + extension);
  };
  storage::for_each_over_network(exists.size(), [&](std::size_t i) {
    try {
      exists[i] = static_cast<char>(storage::find_remote(url(i, all[i % all.size()])).has_value());
    } catch (const RemoteError&) {  // NOLINT(bugprone-empty-catch): S3 may forbid a missing key
    }
  });
  Extensions found;
  for (std::size_t i = 0; i < exists.size(); ++i) {
    if (exists[i] != 0) found[with_joined_accents(url(i, ""))].insert(all[i % all.size()]);
  }
  // If the server fails, this tells why.
  if (found.empty()) storage::find_remote(url(0, all[0]));
  return found;
}

}  // namespace

void add_extensions(const List& list, detail::FileTable& table) {
  Extensions found = is_url(table.root) ? ask_server(table) : Extensions();
  const StringPool ids = std::exchange(table.names, {});
  std::vector<const std::string*> own(ids.size());
  const std::string* usual = nullptr;
  std::set<std::string> folders;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const std::string path = path_below(table.root, ids[i]);
    const auto [folder, is_new] = folders.insert(path.substr(0, path.rfind('/') + 1));
    std::error_code none;
    for (const auto& entry : std::filesystem::directory_iterator(is_new ? *folder : "", none)) {
      const std::string name = with_joined_accents(entry.path().native());
      const std::size_t end = is_image_or_url(name) ? name.rfind('.') : name.size();
      if (!entry.is_directory(none)) found[name.substr(0, end)].insert(name.substr(end));
    }
    const auto files = found.find(with_joined_accents(path));
    if (files == found.end() || is_image_or_url(ids[i])) continue;
    own[i] = &*files->second.begin();
    if (usual == nullptr) usual = own[i];
    const bool is_mixed = is_url(path) && *own[i] != *usual && ids.size() > kRemoteIds;
    if (is_mixed || (files->second.size() > 1 && !own[i]->empty())) {
      fail("{}: the ID {} has {} ({}).\n  Write the extensions in the list.", list.file,
           excerpt(ids[i]), is_mixed ? "another extension than the first" : "several files",
           listed(files->second));
    }
  }
  // A missing file is the loader's to report, unless its ID may be a header.
  list.refuse_if(!own[0] && !has_extension(ids[0]) && (!usual || list.header.size() == 0),
                 list.first.line,
                 "the ID {} has no image in {}.\n  Set `root` to the folder of the images.", ids[0],
                 table.root);
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const std::string* end = is_image_or_url(ids[i]) ? nullptr : own[i] ? own[i] : usual;
    table.names.push_back(spelling_below(table.root, std::string(ids[i]) + (end ? *end : "")));
  }
}

}  // namespace pinfeed::sources
