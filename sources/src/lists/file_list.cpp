#include <pinfeed/file_list.hpp>

#include <algorithm>
#include <utility>

#include <pinfeed/detail/fingerprint.hpp>
#include <pinfeed/detail/remote.hpp>
#include "index/names.hpp"
#include "index/saved_index.hpp"
#include "lists/class_names.hpp"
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

storage::Object object_of(const detail::FileTable& table, std::size_t index) {
  sources::check_index(index, table.names.size());
  std::string path = sources::path_below(table.root, table.names[index]);
  if (table.sizes.empty()) return {std::move(path)};
  return {std::move(path), table.sizes[index], std::string(table.versions[index])};
}

}  // namespace

FileList::FileList(detail::FileTable table) {
  table.names.shrink_to_fit();
  table.labels.shrink_to_fit();
  table.is_remote = storage::is_url(table.root);
  for (std::size_t i = 0; i < table.names.size(); ++i) {
    storage::refuse_other_scheme(table.names[i]);
    table.is_remote = table.is_remote || storage::is_url(table.names[i]);
  }
  table.fingerprint =
      detail::Fingerprint().add(table.names.bytes).add(table.names.ends).add(table.labels).value();
  table_ = std::make_shared<const detail::FileTable>(std::move(table));
}

FileList::FileList(detail::FileTable table, const std::filesystem::path& origin,
                   bool are_classes_chosen)
    : FileList(std::move(table)) {
  sources::compare_classes(table_, storage::public_path(sources::absolute_folder(origin)),
                           are_classes_chosen);
}

FileList FileList::scan_classes(const std::filesystem::path& root, const ScanOptions& options) {
  return {sources::scan_class_folders(root, options), root, !options.classes.empty()};
}

FileList FileList::scan_flat(const std::filesystem::path& root, const ScanOptions& options) {
  return FileList(sources::scan_flat_folder(root, options));
}

FileList FileList::read_list(const std::filesystem::path& file, const ListOptions& options) {
  return {with_common_root(sources::read_list_file(file, options)), file, !options.classes.empty()};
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
  return {with_common_root(std::move(table)), root, true};
}

FileList FileList::load(const std::filesystem::path& file, const std::filesystem::path& root) {
  sources::IndexReader reader(file, kFileListKind);
  detail::FileTable table{std::string(reader.bytes()), reader.pool(), reader.values<std::int64_t>(),
                          reader.texts()};
  if (reader.version() >= 2) {
    table.sizes = reader.values<std::uint64_t>();
    table.versions = reader.pool();
  }
  reader.require_end();
  reader.require(table.sizes.size() == table.versions.size() &&
                 (table.sizes.empty() ||
                  (table.sizes.size() == table.names.size() && storage::is_url(table.root))));
  reader.require(table.names.size() > 0 &&
                 (table.labels.empty() || table.labels.size() == table.names.size()) &&
                 find_classless_label(table) == table.labels.end());
  if (sources::move_root(table.root, root)) {
    // A copy in another place has versions of its own.
    table.sizes = {};
    table.versions = {};
  }
  if (std::error_code ignored; !storage::is_url(sources::path_below(table.root, table.names[0])) &&
                               !std::filesystem::is_directory(table.root, ignored)) {
    sources::fail("{} lists files in {}, which is not a folder here.\n  Set {} to where they are.",
                  file, table.root, sources::option("root"));
  }
  return {std::move(table), file, true};
}

void FileList::save(const std::filesystem::path& file) const {
  const bool has_versions = !table_->sizes.empty();
  sources::IndexWriter writer(file, kFileListKind, has_versions);
  writer.put_path(table_->root);
  writer.put_paths(table_->names);
  writer.put(table_->labels);
  writer.put(table_->classes);
  if (has_versions) {
    writer.put(table_->sizes);
    writer.put(table_->versions);
  }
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

std::string FileList::read(std::size_t index, std::size_t max_bytes) const {
  const storage::Object object = object_of(*table_, index);
  if (storage::is_url(object.path)) return storage::read_whole_remote(object, max_bytes);
  const auto file = storage::InputFile::of_sample(object.path);
  storage::check_file_size(file.size_bytes(), max_bytes);
  return file.read_at(0, file.size_bytes());
}

void FileList::locate(std::size_t index, std::size_t max_bytes, ByteRanges& ranges) const {
  auto object = std::make_shared<const storage::Object>(object_of(*table_, index));
  const std::uint64_t size =
      object->size_bytes == storage::kUnknownSize ? max_bytes : object->size_bytes;
  if (size > 0 && size <= max_bytes) ranges.push_back({std::move(object), 0, size});
}

bool FileList::is_remote() const noexcept { return table_->is_remote; }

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
  bytes += table_->versions.bytes.capacity() + 2 * table_->sizes.capacity() * sizeof(std::uint64_t);
  for (const std::string& name : classes()) bytes += sizeof(std::string) + name.size();
  return bytes;
}

}  // namespace pinfeed
