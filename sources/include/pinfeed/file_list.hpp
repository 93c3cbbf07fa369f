#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <pinfeed/byte_ranges.hpp>

namespace pinfeed {

namespace detail {
struct FileTable;
}

/// Which files a scan of a folder takes.
struct ScanOptions {
  /// The endings of the files to take, in any letter case. Empty takes every file.
  std::vector<std::string> extensions = {".jpg",  ".jpeg", ".png", ".ppm",  ".bmp", ".pgm", ".tif",
                                         ".tiff", ".webp", ".gif", ".jfif", ".jpe", ".pbm", ".pnm"};
  /// For scan_classes(): the class of each label, in order, so that folders with different classes
  /// in them agree. Empty numbers the class folders in code-point order.
  std::vector<std::string> classes{};
};

/// How FileList::read_list() reads a list.
struct ListOptions {
  /// The folder that relative paths start from. Empty is the list's own folder.
  std::filesystem::path root{};
  /// The columns to read, by name or by number from "1". Empty recognises the usual names, or does
  /// without a header. A label column of "-" reads no labels.
  std::string path_column{};
  std::string label_column{};
  /// The class of each label, in order, so that lists with different classes in them agree.
  /// Empty takes whole numbers as they are, and numbers names in code-point order.
  std::vector<std::string> classes{};
  std::size_t max_file_bytes = std::size_t{4} << 30;
  /// A name that iconv knows, such as "SHIFT_JIS". Empty reads UTF-8. A byte order mark comes
  /// before either.
  std::string encoding{};
};

/// Paths or URLs with optional labels, in one flat index that never changes. Copies and forked
/// workers share it. Whatever makes one throws Error if it would be empty.
class FileList {
 public:
  /// Lists a folder that has one subfolder for each class, in the order of torchvision's
  /// ImageFolder. Hidden entries are left out.
  ///
  /// Classes are the subfolders in code-point order. Inside a class, folders sort by their whole
  /// path and files by name. Symlinks are followed, except one that leads to a folder above it. A
  /// symlink with an image extension is listed without checking its target.
  ///
  /// `__MACOSX`, `Thumbs.db`, `desktop.ini`, `@eaDir`, `lost+found`, `$RECYCLE.BIN` and
  /// `System Volume Information` are ignored, also in tar shards. Symlinks may lead to one folder
  /// by at most 1,000 paths.
  ///
  /// Unless `classes` is given, it is an error if the classes are named like splits. So it is, also
  /// for read_list(), if they are some of another source's in this process, under other numbers.
  static FileList scan_classes(const std::filesystem::path& root, const ScanOptions& options = {});
  /// Lists all files below `root`, without labels.
  static FileList scan_flat(const std::filesystem::path& root, const ScanOptions& options = {});
  /// A CSV, TSV or text file with a path, and perhaps a label, on each line.
  ///
  /// A title above the header is skipped, and column names match in any letter case. A label may be
  /// written as `3.0`. Accented letters match in both their composed and decomposed spellings, so
  /// lists from macOS work. Labels such as `N/A` among numbers, or `1.000`, are refused as
  /// ambiguous. A row has at most 65,536 cells, and a path or a label 16 KiB.
  static FileList read_list(const std::filesystem::path& file, const ListOptions& options = {});
  /// `labels` is empty or has one for each path. Relative paths start from `root`.
  static FileList from_paths(const std::vector<std::string>& paths,
                             std::vector<std::int64_t> labels = {},
                             std::vector<std::string> classes = {},
                             const std::filesystem::path& root = ".");
  /// What save() wrote. `root` replaces the saved one, for a folder that is mounted elsewhere.
  static FileList load(const std::filesystem::path& file, const std::filesystem::path& root = {});

  /// Replaces `file` in one step, so that a reader never sees a part of it.
  void save(const std::filesystem::path& file) const;

  std::size_t size() const noexcept;
  /// Absolute, so a later change of the working directory does no harm.
  std::string path(std::size_t index) const;
  /// The path from root(), or the absolute one if a list mixes both kinds.
  std::string_view name(std::size_t index) const;
  const std::string& root() const noexcept;

  /// The file's bytes. Throws SampleError, also past `max_bytes`, or RemoteError.
  std::string read(std::size_t index, std::size_t max_bytes) const;
  /// For a data set's members of the same names.
  void locate(std::size_t index, std::size_t max_bytes, ByteRanges& ranges) const;
  bool is_remote() const noexcept;

  bool has_labels() const noexcept;
  /// Throws Error without labels.
  std::int64_t label(std::size_t index) const;
  /// The name of each label. Empty if there are no labels, or they were given as numbers.
  const std::vector<std::string>& classes() const noexcept;

  /// From the names and labels, but not from root().
  std::uint64_t fingerprint() const noexcept;
  std::size_t memory_bytes() const noexcept;

 private:
  explicit FileList(detail::FileTable table);
  FileList(detail::FileTable table, const std::filesystem::path& origin, bool are_classes_chosen);

  std::shared_ptr<const detail::FileTable> table_;
};

}  // namespace pinfeed
