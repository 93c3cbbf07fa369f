#pragma once

#include <string>
#include <string_view>

// macOS writes "é" as "e" and a combining accent, and other systems as one character. These convert
// the letters of European languages with a Latin alphabet, in UTF-8.

namespace pinfeed::sources {

std::string with_joined_accents(std::string_view text);
std::string with_split_accents(std::string_view text);

}  // namespace pinfeed::sources
