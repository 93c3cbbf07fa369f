#pragma once

#include <string>
#include <string_view>

namespace pinfeed::detail {

/// Any text, as printable text inside an element or a quoted attribute. Line breaks are kept.
std::string html_text(std::string_view text);

}  // namespace pinfeed::detail
