#include "replay/csv_reader.hpp"

#include <algorithm>
#include <array>

#include "words.hpp"

namespace pinfeed::detail {
namespace {

void append_utf8(std::string& text, char32_t code) {
  constexpr std::array<char32_t, 4> kLeads{0, 0xc0, 0xe0, 0xf0};
  const std::size_t tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(kLeads[tail] | code >> (6 * tail));
  for (std::size_t i = tail; i-- > 0;) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3f));
}

std::string from_utf16(std::string_view bytes, std::size_t high_byte) {
  const auto unit = [&](std::size_t at) {
    return static_cast<char32_t>(static_cast<unsigned char>(bytes[at + high_byte]) << 8 |
                                 static_cast<unsigned char>(bytes[at + 1 - high_byte]));
  };
  std::string text;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if (code >> 10 == 0x36 && at + 3 < bytes.size() && unit(at + 2) >> 10 == 0x37) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit(at) & 0x3ff));
    }
    append_utf8(text, code);
  }
  return text;
}

}  // namespace

std::string to_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe")) return from_utf16(bytes.substr(2), 1);
  if (bytes.starts_with("\xfe\xff")) return from_utf16(bytes.substr(2), 0);
  return std::string(bytes.substr(bytes.starts_with("\xef\xbb\xbf") ? 3 : 0));
}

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
