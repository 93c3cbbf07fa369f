#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pinfeed::detail {

struct CsvRow {
  /// Where it starts, from 1, and the row as it is written.
  std::size_t line = 0;
  std::string_view text{};
  /// Without quotes and the blanks around them. Empty cells at the end are only counted.
  std::vector<std::string> cells{};
  std::size_t written_cells = 0;
  bool has_open_quote = false;

  std::size_t size() const { return cells.size(); }
  std::string_view operator[](std::size_t i) const {
    return i < size() ? cells[i] : std::string_view();
  }
};

/// Reads the rows of RFC 4180 that are not blank. The separator ' ' stands for any run of blanks.
struct CsvReader {
  std::string_view file, rest;
  char separator = ',';
  std::size_t line = 1;

  /// False at the end. Throws Error for a row of too many cells.
  bool next(CsvRow& row);
};

}  // namespace pinfeed::detail
