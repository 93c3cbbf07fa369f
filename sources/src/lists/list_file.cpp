#include <algorithm>
#include <optional>

#include <pinfeed/detail/input_file.hpp>

#include <pinfeed/detail/accents.hpp>
#include "index/names.hpp"

#include "lists/file_table.hpp"
#include "lists/label_reader.hpp"
#include "lists/list_layout.hpp"
#include "lists/list_text.hpp"
#include "messages.hpp"

namespace pinfeed::sources {
namespace {

class ListParser {
 public:
  explicit ListParser(const ListSource& list)
      : list_(list), layout_(find_layout(list)), labels_(list.file, list.options->classes) {}

  detail::FileTable parse() {
    RowReader reader(list_.text, layout_.separator);
    for (Row row; reader.next(row);) {
      if (row.line >= layout_.first_line && is_data(row)) add(row);
    }
    if (table_.names.size() == 0) fail("{} lists no files.", list_.file);
    require_some_file();
    table_.root = list_.root;
    if (layout_.label_column) labels_.move_into(table_);
    if (layout_.are_labels_guessed) warn_of_unique_labels();
    return std::move(table_);
  }

 private:
  /// False for a comment, and for the header again where lists were joined.
  bool is_data(const Row& row) const {
    const std::string_view path = row.cell(layout_.path_column);
    if (row.cell(0).starts_with('#')) return list_.has_file(path);
    return !layout_.header || has_extension(path) || path.empty() ||
           name_key(path) != name_key(layout_.header->cell(layout_.path_column));
  }

  void check(const Row& row, std::string_view path) const {
    if (row.has_open_quote || path.find_first_of("\r\n") != std::string_view::npos ||
        (layout_.label_column &&
         row.cell(*layout_.label_column).find_first_of("\r\n") != std::string_view::npos)) {
      fail("{}, line {}: a quote is not closed on this line.", list_.file, row.line);
    }
    if (row.cells.size() > layout_.columns) {
      fail(
          "{}, line {}: there are {} cells, and {} on the lines above: {}.\n"
          "  Put quotes around a cell that holds the separator, and give every line a label or "
          "none.",
          list_.file, row.line, row.cells.size(), layout_.columns, listed(row.cells));
    }
    if (path.empty()) fail("{}, line {}: the path is missing.", list_.file, row.line);
    if (layout_.paths_have_extensions && !has_extension(path) && !is_url(path) &&
        !list_.has_file(path)) {
      fail("{}, line {}: {} is not a file.\n  Correct or remove the line.", list_.file, row.line,
           excerpt(path));
    }
  }

  void add(const Row& row) {
    std::string path(row.cell(layout_.path_column));
    check(row, path);
    if (!has_extension(path) && !is_url(path)) path += layout_.missing_ending;
    if (path.find('\\') != std::string::npos) {
      // Looking at every file would be slow on a network disk, so the first decides.
      if (!turns_backslashes_) turns_backslashes_ = !list_.has_file_as_written(path);
      if (*turns_backslashes_) std::ranges::replace(path, '\\', '/');
    }
    while (path.starts_with("./")) path.erase(0, path.find_first_not_of('/', 1));
    table_.names.push_back(list_.spelling_on_disk(std::move(path)));
    if (layout_.label_column)
      labels_.add(class_spelling(row.cell(*layout_.label_column)), row.line);
  }

  /// A few missing files are the loader's to report or skip. If all are, the root is wrong.
  void require_some_file() const {
    constexpr std::size_t kTries = 64;
    const std::size_t count = table_.names.size();
    for (std::size_t i = 0; i < count; i += 1 + count / kTries) {
      if (is_url(path_below(list_.root, table_.names[i])) ||
          list_.has_file_as_written(table_.names[i]))
        return;
    }
    fail(
        "{}, line {}: there is no file {}, and none of the others that were tried is there.\n"
        "  {}",
        list_.file, layout_.first_line, path_below(list_.root, table_.names[0]), root_advice());
  }

  /// A list often lies beside the folder that holds its files.
  std::string root_advice() const {
    constexpr std::size_t kMostEntries = 256;
    const std::string name(table_.names[0]);
    if (name.starts_with('/')) return "Correct the paths, or make them relative to root.";
    const std::string start = fmt::format("Relative paths start from {}. Set root to", list_.root);
    std::error_code error;
    std::filesystem::directory_iterator entry(list_.root, error);
    for (std::size_t i = 0; i < kMostEntries && entry != end(entry); ++i, entry.increment(error)) {
      const std::string folder = entry->path();
      if (entry->is_directory(error) && ending_on_disk(list_, folder, {name})) {
        return fmt::format("{} {}, which has that file.", start, folder);
      }
    }
    return start + " the folder that they should start from.";
  }

  void warn_of_unique_labels() const {
    constexpr std::size_t kFewestRows = 16;
    std::vector<std::int64_t> labels = table_.labels;
    std::ranges::sort(labels);
    if (labels.size() < kFewestRows || std::ranges::adjacent_find(labels) != labels.end()) return;
    report(LogLevel::warning,
           "{}: no two of the {} lines have the same label. If those are row numbers or captions, "
           "set label_column to \"-\".",
           list_.file, labels.size());
  }

  ListSource list_;
  ListLayout layout_;
  LabelReader labels_;
  detail::FileTable table_;
  std::optional<bool> turns_backslashes_;
};

}  // namespace

detail::FileTable read_list_file(const std::filesystem::path& file, const ListOptions& options) {
  const storage::InputFile input(file);
  if (input.size_bytes() > options.max_file_bytes) {
    fail("{} has {}, and the limit for a list is {}.\n  If it is one, raise max_file_bytes.", file,
         detail::format_bytes(input.size_bytes()), detail::format_bytes(options.max_file_bytes));
  }
  const std::filesystem::path folder =
      input.remote() ? std::filesystem::path(storage::folder_of_url(input.path()))
                     : file.parent_path();
  const std::string root = absolute_folder(options.root.empty() ? folder : options.root);
  const std::string text =
      decode_list({input.path(), input.read_at(0, input.size_bytes()), root, &options});
  return ListParser({input.path(), text, root, &options}).parse();
}

}  // namespace pinfeed::sources
