#include "replay/csv_reader.hpp"

#include <algorithm>

#include <pinfeed/detail/parse.hpp>

namespace pinfeed::detail {

bool CsvReader::read_row(std::vector<std::string>& fields) {
  if (rest_.empty()) return false;
  row_line_ = next_line_++;
  fields.clear();
  fields.push_back(read_field());
  while (rest_.starts_with(separator_)) {
    rest_.remove_prefix(1);
    fields.push_back(read_field());
  }
  rest_.remove_prefix(std::min<std::size_t>(rest_.starts_with("\r\n") ? 2 : 1, rest_.size()));
  return true;
}

std::string CsvReader::read_field() {
  while (rest_.starts_with(' ')) rest_.remove_prefix(1);
  std::string field = rest_.starts_with('"') ? read_quoted() : std::string();
  std::size_t end = 0;
  while (end < rest_.size() && rest_[end] != separator_ && rest_[end] != '\r' && rest_[end] != '\n')
    ++end;
  field += trimmed(rest_.substr(0, end));
  rest_.remove_prefix(end);
  return field;
}

std::string CsvReader::read_quoted() {
  std::string field;
  while (true) {
    const std::size_t close = rest_.find('"', 1);
    quote_is_open_ = close == std::string_view::npos;
    field += rest_.substr(1, close - 1);
    rest_.remove_prefix(quote_is_open_ ? rest_.size() : close + 1);
    if (!rest_.starts_with('"')) break;
    field += '"';
  }
  next_line_ += static_cast<std::size_t>(std::ranges::count(field, '\n'));
  return field;
}

}  // namespace pinfeed::detail
