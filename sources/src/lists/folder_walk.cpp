#include "lists/folder_walk.hpp"

#include <dirent.h>
#include <oneapi/tbb/task_group.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <map>
#include <memory>
#include <mutex>

#include <pinfeed/detail/parallel_scope.hpp>

#include "index/names.hpp"
#include "messages.hpp"

namespace pinfeed::sources {
namespace {

enum class EntryKind { file, folder, other };

EntryKind kind_of_entry(DIR* folder, const dirent& entry) {
  if (entry.d_type == DT_REG) return EntryKind::file;
  if (entry.d_type == DT_DIR) return EntryKind::folder;
  struct stat status {};
  // A broken link stays in the list, so that reading it is an error and not a silent gap.
  if (fstatat(dirfd(folder), entry.d_name, &status, 0) != 0) return EntryKind::file;
  if (S_ISREG(status.st_mode)) return EntryKind::file;
  return S_ISDIR(status.st_mode) ? EntryKind::folder : EntryKind::other;
}

bool has_lower_ending(std::string_view name, std::string_view ending) {
  return name.size() > ending.size() &&
         std::equal(ending.rbegin(), ending.rend(), name.rbegin(),
                    [](char want, char have) { return want == ascii_lower(have); });
}

bool is_foreign_image(std::string_view name) {
  static constexpr std::array<std::string_view, 9> kEndings{
      ".heic", ".heif", ".avif", ".jxl", ".jp2", ".dng", ".cr2", ".nef", ".dcm"};
  return std::ranges::any_of(kEndings, [&](auto one) { return has_lower_ending(name, one); });
}

/// Listing these by default would move the samples of a folder that a saved run depends on.
bool is_optional_image(std::string_view name) {
  return has_lower_ending(name, ".tga") || has_lower_ending(name, ".psd");
}

void note_other_file(Folder& folder, std::string_view name) {
  folder.others.add(name);
  if (is_foreign_image(name)) folder.foreign_images.add(name);
  if (is_optional_image(name)) folder.optional_images.add(name);
}

bool lies_in_itself(const Folder& folder) {
  for (const Folder* above = folder.parent; above != nullptr; above = above->parent) {
    if (above->identity == folder.identity) return true;
  }
  return false;
}

/// The first eight bytes as a number that sorts as they do.
std::uint64_t leading_bytes(std::string_view text) {
  std::uint64_t number = 0;
  for (std::size_t i = 0; i < sizeof number; ++i) {
    number = number << 8 | (i < text.size() ? static_cast<unsigned char>(text[i]) : 0);
  }
  return number;
}

/// The names in a folder mostly start alike, so the bytes after that settle most comparisons.
StringPool sorted_pool(const StringPool& pool) {
  const std::size_t shared = pool.common_prefix().size();
  std::vector<std::pair<std::uint64_t, std::size_t>> order(pool.size());
  for (std::size_t i = 0; i < order.size(); ++i)
    order[i] = {leading_bytes(pool[i].substr(shared)), i};
  std::ranges::sort(order, [&](const auto& a, const auto& b) {
    return a.first != b.first ? a.first < b.first : pool[a.second] < pool[b.second];
  });
  StringPool result;
  result.bytes.reserve(pool.bytes.size());
  result.ends.reserve(pool.size());
  for (const auto& [key, index] : order) result.push_back(pool[index]);
  return result;
}

class FolderWalk {
 public:
  FolderWalk(std::string root, const std::vector<std::string>& extensions)
      : root_(std::move(root)) {
    for (const std::string& extension : extensions) {
      extensions_.push_back((extension.starts_with('.') ? "" : ".") + ascii_lower(extension));
    }
  }

  std::list<Folder> run() {
    detail::run_in_parallel_scope(0,
                                  [this] { tasks_.run_and_wait([this] { visit("", nullptr); }); });
    return std::move(folders_);
  }

  /// The keys are in byte order.
  std::list<Folder> sort_in(const std::vector<storage::RemoteEntry>& keys) {
    std::map<std::string_view, Folder*> known{{"", &folders_.emplace_back()}};
    for (const storage::RemoteEntry& entry : keys) {
      const std::string_view key = entry.name;
      Folder* folder = &folders_.front();
      for (std::size_t start = 0;;) {
        const std::size_t slash = key.find('/', start);
        const std::string_view name = key.substr(start, slash - start);
        if (slash == 0 && !key.ends_with('/') && (has_wanted_ending(key) || extensions_.empty())) {
          fail("the key .../{} has two slashes before its first folder.\n  Rename it.", key);
        }
        // Further down, two slashes in a row enclose a folder without a name.
        if (slash == 0 || start == key.size() || is_ignored_name(name)) break;
        if (slash == std::string_view::npos) {
          if (has_wanted_ending(name) || extensions_.empty()) {
            folder->files.push_back(name);
          } else {
            note_other_file(*folder, name);
          }
          break;
        }
        Folder*& below = known[key.substr(0, slash)];
        if (below == nullptr)
          below = &folders_.emplace_back(Folder{std::string(key.substr(0, slash)), folder});
        folder = below;
        start = slash + 1;
      }
    }
    return std::move(folders_);
  }

 private:
  bool has_wanted_ending(std::string_view name) const {
    return std::ranges::any_of(extensions_,
                               [&](const std::string& one) { return has_lower_ending(name, one); });
  }

  const Folder* keep(Folder folder) {
    /// Links that branch at each level would lead to a folder by billions of paths.
    constexpr std::size_t kMostPaths = 1000;
    const std::lock_guard lock(mutex_);
    if (++paths_[folder.identity] > kMostPaths) {
      fail("symlinks lead to {} by more than the limit of {} paths.\n  Remove some of them.",
           path_below(root_, folder.name), kMostPaths);
    }
    return &folders_.emplace_back(std::move(folder));
  }

  [[noreturn]] void fail_to_read(const Folder& folder) const {
    const std::string cause = detail::errno_text(errno);
    fail("cannot read the folder {}: {}.", path_below(root_, folder.name), cause);
  }

  void visit(const std::string& name, const Folder* parent) {
    Folder folder{name, parent};
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(path_below(root_, name).c_str()),
                                                     closedir);
    struct stat status {};
    if (!stream || fstat(dirfd(stream.get()), &status) != 0) fail_to_read(folder);
    folder.identity = {status.st_dev, status.st_ino};
    if (lies_in_itself(folder)) return;
    const std::vector<std::string> subfolders = read_entries(stream.get(), folder);

    const Folder* kept = keep(std::move(folder));
    for (const std::string& subfolder : subfolders) {
      tasks_.run([this, kept, below = name.empty() ? subfolder : path_below(name, subfolder)] {
        visit(below, kept);
      });
    }
  }

  /// Notes the files in `folder`, and returns the names of its subfolders.
  std::vector<std::string> read_entries(DIR* stream, Folder& folder) const {
    std::vector<std::string> subfolders;
    StringPool files;
    for (;;) {
      errno = 0;
      const dirent* entry = readdir(stream);
      if (entry == nullptr) break;
      const std::string_view name = entry->d_name;
      if (is_ignored_name(name)) continue;
      const bool has_ending = has_wanted_ending(name);
      // A stat for each link, or on a disk that tells no types, would cost more than all the rest.
      // Only a class's name is worth it: a folder taken for a file is an error when it is loaded.
      const bool is_trusted = has_ending && folder.parent != nullptr &&
                              (entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN);
      const EntryKind kind = is_trusted ? EntryKind::file : kind_of_entry(stream, *entry);
      if (kind == EntryKind::folder) {
        subfolders.emplace_back(name);
      } else if (kind == EntryKind::file && (has_ending || extensions_.empty())) {
        files.push_back(name);
      } else {
        note_other_file(folder, name);
      }
    }
    if (errno != 0) fail_to_read(folder);
    folder.files = sorted_pool(files);
    return subfolders;
  }

  std::string root_;
  std::vector<std::string> extensions_;
  std::mutex mutex_;
  std::list<Folder> folders_;
  std::map<std::pair<dev_t, ino_t>, std::size_t> paths_;
  tbb::task_group tasks_;
};

}  // namespace

std::list<Folder> walk_folders(const std::string& root,
                               const std::vector<std::string>& extensions) {
  return FolderWalk(root, extensions).run();
}

std::list<Folder> folders_of_keys(const std::vector<storage::RemoteEntry>& keys,
                                  const std::vector<std::string>& extensions) {
  return FolderWalk("", extensions).sort_in(keys);
}

}  // namespace pinfeed::sources
