#include <pinfeed/file_list.hpp>

#include <algorithm>
#include <utility>

#include <pinfeed/detail/fingerprint.hpp>
#include "index/names.hpp"
#include "index/saved_index.hpp"
#include "lists/file_table.hpp"
#include "messages.hpp"

namespace pinfeed {
namespace {

constexpr std::string_view kFileListKind = "file list";

/// The first label that has no class, if there are classes.
auto find_classless_label(const detail::FileTable& table) {
  if (table.classes.empty()) return table.labels.end();
  return std::ranges::find_if(table.labels, [&](std::int64_t label) {
    return label < 0 || label >= std::ssize(table.classes);
  });
}

/// Absolute paths get a root of their own, so that they too may be mounted anywhere.
detail::FileTable with_common_root(detail::FileTable table) {
  for (std::size_t i = 0; i < table.names.size(); ++i) {
    if (!table.names[i].starts_with('/')) return table;
  }
  table.root = sources::remove_common_folder(table.names);
  return table;
}

}  // namespace

FileList::FileList(detail::FileTable table) {
  table.names.shrink_to_fit();
  table.labels.shrink_to_fit();
  table.fingerprint =
      detail::Fingerprint().add(table.names.bytes).add(table.names.ends).add(table.labels).value();
  table_ = std::make_shared<const detail::FileTable>(std::move(table));
}

FileList FileList::scan_classes(const std::filesystem::path& root, const ScanOptions& options) {
  return FileList(sources::scan_class_folders(root, options));
}

FileList FileList::scan_flat(const std::filesystem::path& root, const ScanOptions& options) {
  return FileList(sources::scan_flat_folder(root, options));
}

FileList FileList::read_list(const std::filesystem::path& file, const ListOptions& options) {
  return FileList(with_common_root(sources::read_list_file(file, options)));
}

FileList FileList::from_paths(const std::vector<std::string>& paths,
                              std::vector<std::int64_t> labels, std::vector<std::string> classes,
                              const std::filesystem::path& root) {
  if (paths.empty()) sources::fail("the list of paths is empty.");
  if (!labels.empty() && labels.size() != paths.size()) {
    sources::fail("there are {} paths but {} labels.\n  Give one label for each path, or none.",
                  paths.size(), labels.size());
  }
  detail::FileTable table{
      sources::absolute_folder(root), {}, std::move(labels), std::move(classes)};
  for (const std::string& path : paths) {
    if (path.empty() || path.find('\0') != std::string::npos) {
      sources::fail("path {}, {}, cannot name a file.", table.names.size(), sources::excerpt(path));
    }
    table.names.push_back(path);
  }
  if (const auto label = find_classless_label(table); label != table.labels.end()) {
    sources::fail("{} has the label {}, but there are {} classes.",
                  paths[static_cast<std::size_t>(label - table.labels.begin())], *label,
                  table.classes.size());
  }
  return FileList(with_common_root(std::move(table)));
}

FileList FileList::load(const std::filesystem::path& file, const std::filesystem::path& root) {
  sources::IndexReader reader(file, kFileListKind);
  detail::FileTable table{std::string(reader.bytes()), reader.pool(), reader.values<std::int64_t>(),
                          reader.texts()};
  reader.require_end();
  reader.require(table.names.size() > 0 &&
                 (table.labels.empty() || table.labels.size() == table.names.size()) &&
                 find_classless_label(table) == table.labels.end());
  if (!root.empty()) table.root = sources::absolute_folder(root);
  if (std::error_code ignored; !std::filesystem::is_directory(table.root, ignored)) {
    sources::fail(
        "{} lists files in {}, which is not a folder here.\n  Set root to where they are.", file,
        table.root);
  }
  return FileList(std::move(table));
}

void FileList::save(const std::filesystem::path& file) const {
  sources::IndexWriter writer(file, kFileListKind);
  writer.put(table_->root);
  writer.put(table_->names);
  writer.put(table_->labels);
  writer.put(table_->classes);
  writer.commit();
}

std::size_t FileList::size() const noexcept { return table_->names.size(); }

std::string FileList::path(std::size_t index) const {
  return sources::path_below(table_->root, name(index));
}

std::string_view FileList::name(std::size_t index) const {
  sources::check_index(index, size());
  return table_->names[index];
}

const std::string& FileList::root() const noexcept { return table_->root; }

bool FileList::has_labels() const noexcept { return !table_->labels.empty(); }

std::int64_t FileList::label(std::size_t index) const {
  if (!has_labels()) sources::fail("the files in {} have no labels.", root());
  sources::check_index(index, size());
  return table_->labels[index];
}

const std::vector<std::string>& FileList::classes() const noexcept { return table_->classes; }

std::uint64_t FileList::fingerprint() const noexcept { return table_->fingerprint; }

std::size_t FileList::memory_bytes() const noexcept {
  std::size_t bytes = table_->names.bytes.capacity() +
                      table_->names.ends.capacity() * sizeof(std::uint64_t) +
                      table_->labels.capacity() * sizeof(std::int64_t);
  for (const std::string& name : classes()) bytes += sizeof(std::string) + name.size();
  return bytes;
}

}  // namespace pinfeed
