#include <algorithm>
#include <cstring>
#include <unordered_map>

#include <pinfeed/detail/accents.hpp>
#include <pinfeed/detail/encoding.hpp>
#include <pinfeed/detail/gzip.hpp>
#include <pinfeed/detail/whole_file.hpp>

#include "lists/list.hpp"

namespace pinfeed::sources {
namespace {

std::string text_of(const List& list, const std::string& bytes) {
  list.refuse_if(storage::is_gzip(bytes) || !storage::foreign_packing(bytes).empty(), 1,
                 "this is a workbook or a packed file.\n  Save it as CSV, or unpack it.");
  const std::string& given = list.options->encoding;
  std::string encoding = detail::wide_encoding_by_mark(bytes);
  if (encoding.empty()) encoding = given.empty() || bytes.starts_with("\ufeff") ? "UTF-8" : given;
  auto [text, is_whole] = detail::decode_text(bytes, encoding);
  const auto zero = std::ranges::find(text, '\0');
  const std::size_t line = 1 + std::count(text.begin(), zero, '\n');
  list.refuse_if(zero != text.end(), line,
                 "there is a zero byte, as in an unfinished download.\n  Download or copy it "
                 "again, or set `encoding` if it is UTF-16LE or UTF-16BE.");
  list.refuse_if(!is_whole, line,
                 "this is not {} text.\n  Set `encoding`, such as to CP1252 for Excel.", encoding);
  if (text.ends_with('\x1a')) text.pop_back();  // As old Windows programs end a text.
  return std::move(text);
}

bool is_sample(const List& list, const CsvRow& row) {
  const std::string_view path = row[list.path];
  if (is_comment(row) || row.line < list.first.line) {
    const bool is_glued = row[0].find_first_not_of('#') < std::min(row[0].find(' '), row[0].size());
    list.refuse_if(row.text[0] == '#' && is_glued && row.line != list.header.line &&
                       (is_image_or_url(path) || (list.has_ids() && list.is_like_first(row))),
                   row.line,
                   "{} may be a comment or a sample.\n  Put a space after a comment's #, or quotes "
                   "around a name that starts with #.",
                   row.text);
    return false;
  }
  // Lists that were joined have their header again.
  const auto heads = [&](std::size_t i) {
    return name_key(list.header[i].substr(0, 64)) == name_key(path);
  };
  if (!has_extension(path) && !name_key(path).empty() &&
      (heads(list.path) || heads(list.label.value_or(list.path)))) {
    list.refuse_if(
        !std::ranges::equal(row.cells, list.header.cells, {}, name_key, name_key), row.line,
        "this header differs from line {}.\n  Give the joined lists one header.", list.header.line);
    return false;
  }
  const std::string_view label = list.label ? row[*list.label] : "-";
  list.refuse_if(
      row.has_open_quote || path.find('\n') < path.size() || label.find('\n') < label.size(),
      row.line, "a quote is not closed on this line.");
  list.refuse_if(std::max(path.size(), label.size()) > 16'384, row.line,
                 "a path or label is longer than the limit of 16,384 bytes.");
  // Between spaces no cell can be empty, so one too few has moved the others.
  list.refuse_if(row.size() > std::max(list.columns, list.header.written_cells) ||
                     (list.separator == ' ' && row.size() < list.columns),
                 row.line,
                 "{} has {} cell(s), and the list has {} column(s).\n  Put quotes around a cell "
                 "that holds the separator, and give every line a label or none.",
                 row.text, row.size(), list.columns);
  list.refuse_if(path.empty() || !(list.has_ids() || has_extension(path) || is_url(path)), row.line,
                 "{} names no file.\n  Correct or remove the line.", row.text);
  list.refuse_if(label.empty(), row.line,
                 "the label is missing.\n  Add it, or set `label_column` to \"-\" for none.");
  return true;
}

}  // namespace

// Spreadsheets put quotes around a comment that has a comma. "sep=" is a note to Excel.
bool is_comment(const CsvRow& row) {
  return row.text[0] == '#' || row[0].starts_with("# ") || row[0].starts_with("sep=");
}

bool is_number(std::string_view cell) {
  return cell.find_first_of("0123456789") < cell.size() &&
         detail::parse_number<double>(cell.substr(cell[0] == '+' ? 1 : 0));
}

bool is_image_or_url(std::string_view cell) {
  static const std::vector<std::string> kImages = ScanOptions().extensions;
  const std::string end = ascii_lower(cell.substr(std::min(cell.rfind('.'), cell.size())));
  return is_url(cell) || std::ranges::count(kImages, end) > 0 || end == ".tga" || end == ".psd";
}

bool has_extension(std::string_view cell) {
  const std::string_view end = cell.substr(std::min(cell.rfind('.'), cell.size()));
  return end.size() > 1 && end.size() < 7 && name_key(end).size() + 1 == end.size() &&
         !is_number(end);
}

std::string name_key(std::string_view name) {
  std::string key = ascii_lower(name);
  std::erase_if(key, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0; });
  return key;
}

bool List::is_like_first(const CsvRow& row) const {
  return row.size() == first.size() && row[path].find(' ') > row[path].size() &&
         (!label || is_number(row[*label]) == is_number(first[*label]));
}

bool List::next(detail::CsvReader& reader, CsvRow& row) const {
  if (!reader.next(row)) return false;
  std::vector<std::string>& cells = row.cells;
  const bool may_join = joins_path && row.text[0] != '"' && cells[0] != "#";
  const auto last = may_join ? std::ranges::find_if(cells, is_image_or_url) : cells.end();
  if (last != cells.end()) {
    std::size_t end = 0;
    for (auto it = cells.begin(); it <= last; ++it) end = row.text.find(*it, end) + it->size();
    *cells.erase(cells.begin(), last) = row.text.substr(0, end);
  }
  for (std::size_t i = 2; joins_label && i < row.size(); ++i) cells[1] += ' ' + cells[i];
  if (joins_label && row.size() > 2) cells.resize(2);
  for (std::string& cell : cells) {
    if (cell.size() > 1 && cell[0] == '\'' && cell.back() == '\'')
      cell = cell.substr(1, cell.size() - 2);
    if (detail::trimmed(cell).size() < cell.size()) cell = std::string(detail::trimmed(cell));
  }
  return true;
}

detail::FileTable read_list_file(const std::filesystem::path& file, const ListOptions& options) {
  const std::string name = storage::public_path(file.native());
  const auto text =
      text_of({name, {}, &options}, storage::read_whole(file, options.max_file_bytes));
  const List list = find_layout({name, text, &options});
  auto folder = is_url(name) ? storage::folder_of_url(file.c_str()) : file.parent_path().native();
  detail::FileTable table{absolute_folder(options.root.empty() ? folder : options.root.native())};
  FirstLines labels;
  std::unordered_map<std::string, std::int64_t> places;
  detail::CsvReader reader{name, text, list.separator};
  for (CsvRow row; list.next(reader, row);) {
    if (!is_sample(list, row)) continue;
    std::string& path = row.cells[list.path];
    if (!is_url(path)) std::ranges::replace(path, '\\', '/');
    const char* start = path.c_str();
    while (start[0] == '.' && start[1] == '/') start += 1 + std::strspn(start + 1, "/");
    table.names.push_back(spelling_below(table.root, start));
    if (!list.label) continue;
    const auto [at, is_new] = places.try_emplace(class_spelling(row[*list.label]), places.size());
    if (is_new) labels.emplace_back(at->first, row.line);
    const auto goes_on = [&](auto& other) { return other.first.starts_with(labels.back().first); };
    list.refuse_if(is_new && row.text.end() == list.text.end() && *list.label + 1 == row.size() &&
                       !is_number(at->first) && std::ranges::count_if(labels, goes_on) > 1,
                   row.line, "{} may be cut short.\n  If not, end it with a line break.", row.text);
    table.labels.push_back(at->second);
  }
  if (table.names.size() == 0) fail("{} has a header, but lists no files.", name);
  if (list.has_ids()) add_extensions(list, table);
  if (list.label) number_labels(list, labels, table);
  if (list.label && list.is_label_unnamed && list.header.size() > 0)
    report(LogLevel::info, "{}: the labels are in {}.", name, excerpt(list.header[*list.label]));
  return table;
}

}  // namespace pinfeed::sources
