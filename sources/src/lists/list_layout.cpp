#include "lists/list_layout.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include <pinfeed/detail/accents.hpp>
#include "index/names.hpp"

#include "messages.hpp"

namespace pinfeed::sources {
namespace {

// Of two known names, the earlier wins.
constexpr std::array<std::string_view, 19> kPathColumnNames{
    "path",      "filepath", "imagepath", "imgpath",   "paths",   "filename", "file",
    "filenames", "files",    "imagefile", "imagename", "image",   "img",      "fname",
    "imageid",   "name",     "id",        "url",       "imageurl"};
constexpr std::array<std::string_view, 13> kLabelColumnNames{
    "label", "labels",     "target",   "labelid",   "classid",   "classindex", "classidx",
    "class", "categoryid", "category", "classname", "labelname", "y"};

/// The rows that a title and header may take up, and the rows of data that a guess is tried on.
constexpr std::size_t kMostTitleRows = 40;
constexpr std::size_t kTrialRows = 8;
constexpr std::size_t kMostPathColumns = 256;

struct LayoutGuess {
  ListLayout layout;
  /// Its first rows of data.
  std::vector<Row> rows;
  std::size_t score = 0;
};

/// More for a better name, and 0 for one that is not known.
std::size_t rank_of_name(std::string_view name, std::span<const std::string_view> known) {
  return static_cast<std::size_t>(known.end() - std::ranges::find(known, name_key(name)));
}

std::size_t rank_as_path_header(std::string_view name, const ListOptions& options) {
  if (options.path_column.empty()) return rank_of_name(name, kPathColumnNames);
  return !name.empty() && name_key(name) == name_key(options.path_column) ? 1 : 0;
}

bool is_one_url(std::string_view cell) {
  return is_url(cell) && (has_extension(cell) || cell.find(' ') == std::string_view::npos);
}

LayoutGuess try_path_column(const ListSource& list, std::span<const Row> rows, char separator,
                            std::size_t column) {
  const std::span<const Row> top = rows.first(std::min(rows.size(), kMostTitleRows));
  const auto rank = [&](const Row& row) {
    return rank_as_path_header(row.cell(column), *list.options);
  };
  auto first = std::ranges::find_if(top, [&](const Row& row) { return rank(row) > 0; });
  LayoutGuess guess;
  if (first != top.end()) {
    guess.score = rank(*first);
    guess.layout.header = *first++;
  } else if (list.options->path_column.empty()) {
    first = std::ranges::find_if(top, [&](const Row& row) {
      return (has_extension(row.cell(column)) || is_url(row.cell(column))) &&
             !row.cell(0).starts_with('#');
    });
    if (first == top.end()) first = top.begin();
    while (first != top.begin() && list.has_file(first[-1].cell(column))) --first;
    // A header in another language is as wide as the data, which a title is not.
    if (first != top.begin() && first[-1].cells.size() >= first->cells.size()) {
      guess.layout.header = first[-1];
    }
  } else {
    return guess;
  }

  const std::span<const Row> data = rows.subspan(static_cast<std::size_t>(first - top.begin()));
  const std::span<const Row> trial = data.first(std::min(data.size(), kTrialRows));
  guess.rows.assign(trial.begin(), trial.end());
  guess.layout.separator = separator;
  guess.layout.path_column = column;
  guess.layout.first_line = (data.empty() ? rows.back().line + 1 : data.front().line);
  for (const Row& row : trial) {
    // A file outweighs all else, and any evidence from the data outweighs a column's name.
    if (list.has_file(row.cell(column))) guess.score += 1000;
    if (is_one_url(row.cell(column))) guess.score += 500;
    if (has_extension(row.cell(column))) guess.score += 100;
  }
  guess.layout.paths_have_extensions = !trial.empty() && has_extension(trial[0].cell(column));
  return guess;
}

LayoutGuess best_guess(const ListSource& list) {
  LayoutGuess best;
  for (const char separator : kListSeparators) {
    RowReader reader(list.text, separator);
    std::vector<Row> rows;
    std::size_t columns = 0;
    for (Row row; rows.size() < kMostTitleRows + kTrialRows && reader.next(row);) {
      if (row.is_split || separator == kWholeLine) columns = std::max(columns, row.cells.size());
      rows.push_back(row);
    }
    for (std::size_t column = 0; column < std::min(columns, kMostPathColumns); ++column) {
      LayoutGuess guess = try_path_column(list, rows, separator, column);
      if (guess.score > best.score) best = std::move(guess);
    }
  }
  return best;
}

std::optional<std::size_t> named_label_column(const ListSource& list, const ListLayout& layout) {
  const std::string& asked = list.options->label_column;
  const std::string key = name_key(asked);
  const std::array<std::string_view, 1> only{key};
  const auto rank = [&](const std::string& name) {
    return asked.empty() ? rank_of_name(name, kLabelColumnNames) : rank_of_name(name, only);
  };
  const Row header = layout.header.value_or(Row());
  const auto best = std::ranges::max_element(header.cells, {}, rank);
  if (best == header.cells.end() || rank(*best) == 0) {
    if (asked.empty()) return std::nullopt;
    fail("{} has no column named {}: {}.", list.file, excerpt(asked),
         layout.header ? "its columns are " + listed(header.cells) : "it has no header");
  }
  if (std::ranges::count(header.cells, rank(*best), rank) > 1) {
    fail("{}, line {}: two columns are named {}.\n  Rename the one that does not hold the labels.",
         list.file, header.line, excerpt(*best));
  }
  return static_cast<std::size_t>(best - header.cells.begin());
}

/// The only column besides the paths that holds anything.
std::optional<std::size_t> other_column(const ListSource& list, const LayoutGuess& guess) {
  const ListLayout& layout = guess.layout;
  std::optional<std::size_t> found;
  for (std::size_t column = 0; column < layout.columns; ++column) {
    const auto is_filled = [&](const Row& row) { return !row.cell(column).empty(); };
    if (column == layout.path_column || std::ranges::none_of(guess.rows, is_filled)) continue;
    // pandas and R write row numbers in a column without a name.
    if (layout.header && !is_filled(*layout.header)) continue;
    if (found) {
      const Row& row = layout.header ? *layout.header : guess.rows.front();
      fail(
          "{}, line {}: which column holds the labels is not clear from {}.\n"
          "  Name it \"label\" in a header, or set label_column to its name (\"-\" for no labels).",
          list.file, row.line, listed(row.cells));
    }
    found = column;
  }
  for (const Row& row : guess.rows) {
    if (!found || !has_extension(row.cell(*found)) || !list.has_file(row.cell(*found))) continue;
    fail(
        "{}, line {}: {} is a second file, such as a mask, and not a label.\n"
        "  Set label_column to \"-\" to load the first without labels.",
        list.file, row.line, excerpt(row.cell(*found)));
  }
  if (found && layout.header) {
    report(LogLevel::info, "{}: the labels are taken from the column {}.", list.file,
           excerpt(layout.header->cell(*found)));
  }
  return found;
}

}  // namespace

bool ListSource::has_file_as_written(std::string_view name) const {
  // Each look would be a request, so the name must do.
  if (is_url(root) && !name.starts_with('/')) {
    static const ScanOptions kImages;
    const std::string lower = ascii_lower(name);
    return !is_url(name) && name.find('\\') == std::string_view::npos &&
           std::ranges::any_of(kImages.extensions,
                               [&](const std::string& one) { return lower.ends_with(one); });
  }
  struct stat status {};
  return !name.empty() && stat(path_below(root, name).c_str(), &status) == 0 &&
         S_ISREG(status.st_mode);
}

std::string ListSource::spelling_on_disk(std::string name) const {
  return spelling_below(root, std::move(name));
}

bool ListSource::has_file(std::string_view name) const {
  std::string turned(name);
  std::ranges::replace(turned, '\\', '/');
  return has_file_as_written(spelling_on_disk(turned)) ||
         (turned != name && has_file_as_written(name));
}

std::optional<std::string> ending_on_disk(const ListSource& list, std::string_view folder,
                                          const std::vector<std::string>& names) {
  std::vector<std::string> endings{""};
  for (const std::string& ending : ScanOptions().extensions) endings.push_back(ending);
  endings.insert(endings.end(), {".JPG", ".JPEG", ".PNG"});
  for (const std::string& ending : endings) {
    for (const std::string& name : names) {
      if (list.has_file(path_below(folder, name) + ending)) return ending;
    }
  }
  return std::nullopt;
}

std::string name_key(std::string_view name) {
  std::string key = ascii_lower(name);
  std::erase_if(key, [](unsigned char c) {
    return c < 0x80 && (c < 'a' || c > 'z') && (c < '0' || c > '9');
  });
  return key;
}

ListLayout find_layout(const ListSource& list) {
  Row first;
  if (!RowReader(list.text, kWholeLine).next(first)) fail("{} is empty.", list.file);
  LayoutGuess guess = best_guess(list);
  if (guess.score == 0 && !list.options->path_column.empty()) {
    fail("{} has no column named {}: line {} is {}.", list.file, excerpt(list.options->path_column),
         first.line, excerpt(first.cell(0)));
  }
  if (guess.score == 0) {
    fail(
        "{} does not seem to list files: line {} is {}.\n"
        "  Write a path on each line, and after a comma its label if it has one.",
        list.file, first.line, excerpt(first.cell(0)));
  }
  if (guess.rows.empty()) fail("{} has a header, but lists no files.", list.file);

  ListLayout& layout = guess.layout;
  layout.columns = (layout.header ? *layout.header : guess.rows.front()).cells.size();
  if (list.options->label_column != "-") {
    layout.label_column = named_label_column(list, layout);
    layout.are_labels_guessed = !layout.label_column;
    if (!layout.label_column) layout.label_column = other_column(list, guess);
  }
  if (!layout.paths_have_extensions) {
    std::vector<std::string> names;
    for (const Row& row : guess.rows) names.emplace_back(row.cell(layout.path_column));
    layout.missing_ending = ending_on_disk(list, list.root, names).value_or("");
  }
  return layout;
}

}  // namespace pinfeed::sources
