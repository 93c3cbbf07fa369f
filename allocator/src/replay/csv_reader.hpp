#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pinfeed::detail {

/// Reads rows of RFC 4180 fields, with any line ending. Blanks around a field are dropped.
class CsvReader {
 public:
  CsvReader(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  /// False at the end of the text.
  bool read_row(std::vector<std::string>& fields);
  /// Where the last row began, from 1.
  std::size_t line() const noexcept { return row_line_; }
  /// Whether the last row ran to the end of the text inside quotes.
  bool quote_is_open() const noexcept { return quote_is_open_; }

 private:
  std::string read_field();
  std::string read_quoted();

  std::string_view rest_;
  char separator_;
  std::size_t row_line_ = 0;
  std::size_t next_line_ = 1;
  bool quote_is_open_ = false;
};

}  // namespace pinfeed::detail
