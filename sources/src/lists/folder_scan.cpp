#include <algorithm>
#include <list>
#include <utility>

#include <pinfeed/detail/accents.hpp>

#include "index/names.hpp"
#include "lists/class_names.hpp"
#include "lists/file_table.hpp"
#include "lists/folder_walk.hpp"
#include "messages.hpp"

namespace pinfeed::sources {
namespace {

constexpr std::string_view kAskForOptionalImages =
    "To load them, name .tga and .psd among the extensions to list.";

std::string_view top_folder(const Folder& folder) {
  return std::string_view(folder.name).substr(0, folder.name.find('/'));
}

struct FolderTree {
  std::list<Folder> folders;
  /// Of a bucket.
  std::vector<storage::RemoteEntry> keys{};
};

FolderTree look_into(const std::string& root, const ScanOptions& options) {
  if (!is_url(root)) return {walk_folders(root, options.extensions)};
  std::vector<storage::RemoteEntry> keys = storage::list_remote_tree(root);
  return {folders_of_keys(keys, options.extensions), std::move(keys)};
}

void add_versions(detail::FileTable& table, const std::vector<storage::RemoteEntry>& keys) {
  for (std::size_t i = 0; i < table.names.size() && !keys.empty(); ++i) {
    const auto key = std::ranges::lower_bound(
        keys, table.names[i], {}, [](const auto& one) { return std::string_view(one.name); });
    table.sizes.push_back(key->size_bytes);
    table.versions.push_back(key->version);
  }
  table.sizes.shrink_to_fit();
  table.versions.shrink_to_fit();
}

void reserve_names(StringPool& names, const std::list<Folder>& folders) {
  std::size_t count = 0;
  std::size_t bytes = 0;
  for (const Folder& folder : folders) {
    count += folder.files.size();
    bytes += folder.files.bytes.size() +
             folder.files.size() * (folder.name.empty() ? 0 : folder.name.size() + 1);
  }
  names.ends.reserve(count);
  names.bytes.reserve(bytes);
}

void move_names(Folder& folder, StringPool& names) {
  const std::string prefix = folder.name.empty() ? "" : folder.name + '/';
  const StringPool files = std::move(folder.files);
  for (std::size_t i = 0; i < files.size(); ++i) {
    names.bytes += prefix;
    names.push_back(files[i]);
  }
}

[[noreturn]] void fail_without_files(const std::string& root, const std::list<Folder>& folders,
                                     const ScanOptions& options) {
  std::size_t others = 0;
  std::size_t optional = 0;
  std::vector<std::string> examples;
  for (const Folder& folder : folders) {
    others += folder.others.count;
    optional += folder.optional_images.count;
    if (folder.others.count > 0 && examples.size() < 3) examples.push_back(folder.others.example);
  }
  const bool images = options.extensions == ScanOptions().extensions;
  fail(
      "there are no {} in {}.\n  Looked for: {}, except hidden ones.\n"
      "  Found: {} subfolder(s) and {} other file(s){}.{}",
      images ? "images" : "files to load", root,
      options.extensions.empty() ? "any file" : "names that end in " + listed(options.extensions),
      folders.size() - 1, others, others > 0 ? ", such as " + listed(examples) : "",
      images && optional > 0
          ? fmt::format(" {} are TGA or PSD. {}", optional, kAskForOptionalImages)
          : "");
}

void warn_of_empty_classes(const detail::FileTable& table) {
  std::vector<std::string_view> empty;
  for (std::size_t label = 0; label < table.classes.size(); ++label) {
    if (!std::ranges::binary_search(table.labels, static_cast<std::int64_t>(label))) {
      empty.emplace_back(table.classes[label]);
    }
  }
  if (empty.empty()) return;
  report(LogLevel::warning, "in {}, these class folders hold nothing to load but take a label: {}.",
         table.root, listed(empty));
}

void warn_of_unlisted_images(const std::string& root, const std::list<Folder>& folders,
                             const ScanOptions& options) {
  if (options.extensions != ScanOptions().extensions) return;
  const auto warn = [&](FileTally Folder::*kind, std::string_view why, std::string_view remedy) {
    std::size_t count = 0;
    std::string example;
    for (const Folder& folder : folders) {
      if (count == 0) example = path_below(path_below(root, folder.name), (folder.*kind).example);
      count += (folder.*kind).count;
    }
    if (count == 0) return;
    report(LogLevel::warning, "{} image(s), such as {}, are {}: left out. {}", count, example, why,
           remedy);
  };
  warn(&Folder::foreign_images, "in a format that cannot be read", "Convert them to JPEG or PNG.");
  warn(&Folder::optional_images, "TGA or PSD", kAskForOptionalImages);
}

void use_given_classes(detail::FileTable& table, const std::vector<std::string>& given) {
  const auto numbers = number_classes(given);
  std::vector<std::int64_t> labels;
  for (const std::string& name : table.classes) {
    const auto known = numbers.find(class_spelling(name));
    if (known == numbers.end()) {
      fail_in(table.root, "the folder {} is none of the {} in `classes`.", name, given.size());
    }
    labels.push_back(known->second);
  }
  for (std::int64_t& label : table.labels) label = labels[static_cast<std::size_t>(label)];
  table.classes = given;
}

}  // namespace

detail::FileTable scan_class_folders(const std::filesystem::path& root,
                                     const ScanOptions& options) {
  detail::FileTable table;
  table.root = absolute_folder(root);
  auto [folders, keys] = look_into(table.root, options);
  const StringPool loose = std::exchange(folders.front().files, {});
  folders.sort([](const Folder& a, const Folder& b) {
    return std::pair(top_folder(a), std::string_view(a.name)) <
           std::pair(top_folder(b), std::string_view(b.name));
  });

  reserve_names(table.names, folders);
  table.labels.reserve(table.names.ends.capacity());
  for (Folder& folder : folders) {
    if (folder.parent == &folders.front()) table.classes.push_back(folder.name);
    move_names(folder, table.names);
    table.labels.resize(table.names.size(), std::ssize(table.classes) - 1);
  }

  if (table.names.size() == 0 && loose.size() == 0) {
    fail_without_files(table.root, folders, options);
  }
  if (table.names.size() == 0) {
    fail(
        "{} has no class folders with files in them.\n  Looked for: CLASS/FILE, such as cat/{}.\n"
        "  Found: {} file(s) in the folder itself, and {} subfolder(s).\n"
        "  Move the files into one folder per class, or load them without labels ({}).",
        table.root, loose[0], loose.size(), table.classes.size(),
        detail::spelled({"FileList::scan_flat", "FileList.scan_flat", "--format flat"}));
  }
  if (loose.size() > 0) {
    report(LogLevel::warning, "{} file(s) in {}, such as {}, are in no class folder: left out.",
           loose.size(), table.root, loose[0]);
  }
  if (!options.classes.empty()) {
    use_given_classes(table, options.classes);
  } else if (are_splits(table.classes)) {
    fail(
        "the folders in {} are {}, which look like splits and not classes.\n"
        "  Load one of them or, if they are classes, list their names in {}.",
        table.root, listed(table.classes), option("classes"));
  } else {
    warn_of_empty_classes(table);
  }
  warn_of_unlisted_images(table.root, folders, options);
  add_versions(table, keys);
  return table;
}

detail::FileTable scan_flat_folder(const std::filesystem::path& root, const ScanOptions& options) {
  detail::FileTable table;
  table.root = absolute_folder(root);
  auto [folders, keys] = look_into(table.root, options);
  folders.sort([](const Folder& a, const Folder& b) { return a.name < b.name; });
  reserve_names(table.names, folders);
  for (Folder& folder : folders) move_names(folder, table.names);
  if (table.names.size() == 0) fail_without_files(table.root, folders, options);
  warn_of_unlisted_images(table.root, folders, options);
  add_versions(table, keys);
  return table;
}

}  // namespace pinfeed::sources
