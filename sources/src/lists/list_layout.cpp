#include <algorithm>

#include "lists/list.hpp"

namespace pinfeed::sources {
namespace {

constexpr std::string_view kPathNames =
    " path paths filepath imagepath imgpath file files filename filenames imagefile fname "
    "imagename imgname image img photo picture imageid imgid idcode name id url imageurl ";
constexpr std::string_view kLabelNames =
    " label labels labelid labelname class classid classindex classidx classname category "
    "categoryid target ";
constexpr std::string_view kOtherNames = " width height bytes fold split caption text md5 ";

bool is_among(std::string_view names, std::string_view name) {
  return names.find(' ' + name_key(name) + ' ') < names.size();
}
bool is_path_name(std::string_view name) { return is_among(kPathNames, name); }

/// pandas names columns 0, 1 and so on, perhaps after an empty cell above the row numbers.
bool counts_columns(const CsvRow& row) {
  return std::all_of(row.cells.begin() + (row[0].empty() ? 1 : 0), row.cells.end(),
                     [n = 0](auto& cell) mutable { return cell == std::to_string(n++); });
}

bool names_file(const CsvRow& row) { return std::ranges::any_of(row.cells, is_image_or_url); }

/// The first 64 rows other than comments, under one separator.
struct Top : List {
  std::vector<CsvRow> titles, rows;

  Top(const List& list, char split_at, bool joins) : List(list) {
    std::tie(separator, joins_path) = std::pair(split_at, joins);
    detail::CsvReader reader{file, text, separator};
    std::vector<CsvRow> comments(1);
    for (CsvRow row; rows.size() < 64 && next(reader, row); comments.resize(rows.size() + 1)) {
      (is_comment(row) ? comments.back() : rows.emplace_back()) = row;
    }
    if (rows.empty()) fail("{} lists no files.", file);
    // The samples start after a header that names the paths, or else at the first file.
    const std::size_t at_file = std::ranges::find_if(rows, names_file) - rows.begin();
    std::size_t start = at_file % rows.size();
    for (std::size_t at = 0; at < at_file && (at_file < rows.size() || start == 0); ++at) {
      const std::size_t below = std::min(at + 1, rows.size() - 1);
      const bool is_title = rows[at].size() == 1 && rows[below].size() > 1;
      if (names_paths(rows[at]) && !is_title) std::tie(header, start) = std::pair(rows[at], below);
    }
    const auto is_sample = [](auto& row) { return std::ranges::any_of(row.cells, has_extension); };
    while (header.size() == 0 && start > 0 && is_sample(rows[start - 1])) --start;
    first = rows[start];
    CsvRow& note = comments[start];
    if (separator == ' ' && note[0] == "#") note.cells.erase(note.cells.begin());
    if (header.size() == 0 && note.size() == first.size() && names_paths(note)) header = note;
    if (header.size() == 0 && start > 0 && rows[start - 1].size() >= first.size()) {
      const CsvRow& above = rows[start - 1];
      if (std::ranges::none_of(above.cells, is_number) || counts_columns(above)) header = above;
    }
    if (separator == ' ' && names_file(first) && header.size() > first.size()) header = {};
    titles.assign(rows.data(), &rows[start]);
    rows.erase(rows.begin(), rows.begin() + std::ssize(titles));
  }

  bool names_paths(const CsvRow& row) const {
    if (is_number(row[0]) || has_extension(row[0])) return false;
    return std::ranges::any_of(row.cells, [&](const std::string& cell) {
      const std::string key = name_key(cell);
      return is_path_name(cell) ||
             (!key.empty() && !is_number(cell) &&
              (key == name_key(options->path_column) || key == name_key(options->label_column)));
    });
  }

  /// The line on which this reading finds a header or a file.
  std::size_t anchor() const {
    return header.size() > 0 ? header.line : names_file(first) ? first.line : SIZE_MAX;
  }

  std::vector<std::size_t> where(const auto& test) const {
    std::vector<std::size_t> found;
    for (std::size_t i = 0; i < columns; ++i)
      if (test(i)) found.push_back(i);
    return found;
  }

  /// The column that an option asks for, by name or number, or else the only one that was found.
  std::size_t choose(const std::string& asked, std::vector<std::size_t> found,
                     const char* why) const {
    const std::string key = name_key(asked);
    if (!asked.empty())
      found = where([&](auto i) { return !key.empty() && name_key(header[i]) == key; });
    const std::size_t number = detail::parse_number<std::size_t>(asked).value_or(0);
    if (found.empty() && number >= 1 && number <= columns) return number - 1;
    const CsvRow& row = header.size() > 0 ? header : first;
    refuse_if(found.size() != 1 && !asked.empty(), row.line,
              "{} of the {} columns of {} are named {}.", found.size(), columns, row.text, asked);
    refuse_if(found.size() > 1, row.line, why, row.text);
    return found.empty() ? SIZE_MAX : found[0];
  }
};

/// Takes the separator beside the header's names or the first file, or else the one beside the IDs.
Top split_top(const List& list) {
  std::optional<Top> best;
  for (const char separator : {'\t', ';', '|', ','}) {
    const Top top(list, separator, false);
    const auto is_split = [](const CsvRow& row) { return row.written_cells > 1; };
    const auto ends_in_file = [](const CsvRow& row) { return is_image_or_url(row.cells.back()); };
    // In a plain listing, it is a part of some of the names.
    if (std::ranges::all_of(top.rows, ends_in_file) && !std::ranges::all_of(top.rows, is_split))
      continue;
    const bool fits = is_split(top.rows[top.anchor() < SIZE_MAX ? 0 : top.rows.size() / 2]);
    if (fits && (!best || top.anchor() < best->anchor())) best = top;
  }
  const Top words(list, ' ', false);
  if (best && (!names_file(words.first) || best->anchor() <= words.first.line)) return *best;

  const std::string& asked = list.options->path_column;
  const bool is_later = asked.empty()
                            ? words.names_paths(words.header) && !is_path_name(words.header[0])
                            : asked != "1" && asked != words.header[0];
  Top top = is_later ? words : Top(list, ' ', true);
  const auto is_numbered = [](const auto& row) { return is_number(row[0]) && row.text[0] != '"'; };
  top.refuse_if(!is_later && asked.empty() && names_file(top.first) &&
                    std::ranges::all_of(words.rows, is_numbered),
                top.first.line,
                "each line's first number may be a column, or a part of the path.\n  Set "
                "`path_column` to the number of the paths' column, from 1.");
  // CelebA and R leave the first column out of the header.
  if (top.header.size() > 1 && top.header.size() + 1 == top.first.size() &&
      (!is_path_name(top.header[0]) || is_image_or_url(top.first[1]))) {
    top.header.cells.emplace(top.header.cells.begin());
  }
  // A class name may be several words, if the header or another row has only two cells.
  const auto is_pair = [](const CsvRow& row) { return row.size() == 2; };
  top.joins_label =
      !is_later && top.first.size() > 1 && !is_number(top.first[1]) &&
      (top.header.size() > 0 ? is_pair(top.header) : std::ranges::any_of(top.rows, is_pair));
  return top;
}

void find_label_column(Top& top) {
  const std::string& asked = top.options->label_column;
  auto found =
      top.where([&](auto i) { return i != top.path && is_among(kLabelNames, top.header[i]); });
  top.is_label_unnamed = found.empty() && asked.empty();
  // pandas and R write row numbers in a column without a name.
  const CsvRow& row = top.header.size() > 0 ? top.header : top.first;
  const auto is_other = [&](auto i) {
    return i != top.path && !row[i].empty() && !row[i].starts_with("Unnamed: ");
  };
  const std::size_t label =
      top.choose(asked, found.empty() ? top.where(is_other) : found,
                 "several cells of {} may be the label.\n  Set `label_column` to a name, a number "
                 "from 1, or \"-\" for none. Put quotes around a cell that holds the separator.");
  if (label < top.columns) top.label = label;
  const std::string_view name = top.header[label], cell = top.first[label];
  const bool is_none = is_image_or_url(cell) || is_path_name(name) || is_among(kOtherNames, name);
  top.refuse_if(asked.empty() && is_none, top.first.line,
                "{} may be no label.\n  Set `label_column` to a column, or \"-\" for none.", cell);
}

}  // namespace

List find_layout(const List& list) {
  Top top = split_top(list);
  const CsvRow &header = top.header, &first = top.first;
  top.columns = top.joins_label ? 2 : (header.size() > 0 ? header : first).size();
  const auto is_file = names_file(first) ? is_image_or_url : has_extension;
  auto found = top.where([&](auto i) { return is_path_name(header[i]) && is_file(first[i]); });
  if (found.empty())
    found = top.where([&](auto i) { return is_path_name(header[i]) || is_image_or_url(first[i]); });
  top.path =
      top.choose(list.options->path_column, found.empty() ? std::vector<std::size_t>{0} : found,
                 "several cells of {} may be the path.\n  Choose with `path_column`.");
  if (list.options->label_column != "-") find_label_column(top);

  // Among unknown names, one letter, a digit or a slash suggests a sample without its extension.
  const std::string_view name = header[top.path];
  const bool is_word = name.size() != 1 && name.find_first_of("0123456789/\\") > name.size();
  top.is_header_known = header.size() > 0 && (top.names_paths(header) || counts_columns(header) ||
                                              is_among(kLabelNames, header[top.label.value_or(0)]));
  for (const CsvRow& row : top.titles) {
    const bool may_be_sample = row.line == header.line ? !is_word && !top.is_header_known
                                                       : top.has_ids() || !top.names_paths(header);
    top.refuse_if(may_be_sample && top.is_like_first(row), row.line,
                  "{} may be a title or a sample.\n  Put \"# \" before it, or add the extension.",
                  row.text);
  }
  if (header.size() > 0) return top;
  top.refuse_if(top.has_ids() && counts_columns(first) && list.options->path_column.empty() &&
                    top.rows.size() > 1 && top.rows[1][0] != "1",
                first.line,
                "{} may be a sample, or pandas' header.\n  Remove it, or set `path_column` to 1.",
                first.text);
  const std::string_view path = first[top.path];
  const bool may_go_on = is_url(path) && (!has_extension(path) || path.find('?') < path.size()) &&
                         top.separator > ' ' && first.text.find('"') > first.text.size();
  top.refuse_if(
      may_go_on && top.path + 1 < top.columns && name_key(list.options->label_column).empty(),
      first.line,
      "what follows the URL may be a column, or a part of it.\n  Put quotes around each URL, or "
      "set `label_column` to a number.");
  if (top.has_ids()) top.advice = "\n  For a header, or IDs elsewhere, set `path_column`.";
  return top;
}

}  // namespace pinfeed::sources
