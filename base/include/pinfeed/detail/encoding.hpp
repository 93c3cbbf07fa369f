#pragma once

#include <string>
#include <string_view>

namespace pinfeed::detail {

struct DecodedText {
  /// In UTF-8, up to the first bytes that are not valid.
  std::string text;
  bool is_whole = false;
};

/// Throws Error if iconv does not know `encoding`.
DecodedText decode_text(std::string_view bytes, const std::string& encoding);

/// The UTF-16 or UTF-32 encoding whose byte-order mark `bytes` start with, or "".
std::string wide_encoding_by_mark(std::string_view bytes);

}  // namespace pinfeed::detail
