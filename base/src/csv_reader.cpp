#include <pinfeed/detail/csv_reader.hpp>

#include <algorithm>
#include <utility>

#include <pinfeed/detail/messages.hpp>

namespace pinfeed::detail {
namespace {

/// Also of no-break and zero-width spaces, and of the byte order mark of a file that was appended.
void trim(std::string_view& text, bool at_end, bool keeps_tabs) {
  for (std::size_t before = 0; std::exchange(before, text.size()) != text.size();) {
    for (const std::string_view blank : {" ", "\t", "\u00a0", "\u200b", "\ufeff"}) {
      if (keeps_tabs && blank == "\t") continue;
      if (at_end && text.ends_with(blank)) text.remove_suffix(blank.size());
      if (!at_end && text.starts_with(blank)) text.remove_prefix(blank.size());
    }
  }
}

}  // namespace

bool CsvReader::next(CsvRow& row) {
  constexpr std::size_t kMostCells = 65'536;
  const std::string stops{'\r', '\n', separator, separator == ' ' ? '\t' : separator};
  for (row.cells.clear(); row.cells.empty() && !rest.empty();) {
    trim(rest, false, separator == '\t');
    // No quote in a comment reaches into the next line.
    auto text = rest.substr(0, rest.starts_with('#') ? rest.find_first_of("\r\n") : rest.size());
    for (row.has_open_quote = false;; text.remove_prefix(1), trim(text, false, separator == '\t')) {
      if (row.size() == kMostCells) {
        fail("{}, line {}: this row has more than the limit of {} cells.", file, line, kMostCells);
      }
      std::string& cell = row.cells.emplace_back();
      for (std::size_t quotes = 0; text.starts_with('"'); quotes = 1) {
        const std::size_t close = std::min(text.find('"', 1), text.size());
        cell.append(quotes, '"').append(text.substr(1, close - 1));
        row.has_open_quote |= close == text.size();
        text.remove_prefix(std::min(close + 1, text.size()));
      }
      std::string_view plain(text.begin(), std::ranges::find_first_of(text, stops));
      text.remove_prefix(plain.size());
      trim(plain, true, false);
      // Then the quote that seemed to close this cell opens one on a later line.
      row.has_open_quote |= !plain.empty() && cell.find_first_of("\r\n") < cell.size();
      cell += plain;
      if (text.empty() || text[0] == '\r' || text[0] == '\n') break;
    }
    row.text = {rest.begin(), text.begin()};
    row.line = std::exchange(line, line + 1 + std::ranges::count(row.text, '\n'));
    rest.remove_prefix(row.text.size());
    rest.remove_prefix(std::min<std::size_t>(rest.starts_with("\r\n") ? 2 : 1, rest.size()));
    row.written_cells = row.size();
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
  }
  return !row.cells.empty();
}

}  // namespace pinfeed::detail
