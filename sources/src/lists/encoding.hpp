#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace pinfeed::sources {

/// Converts UTF-16 and UTF-32 to UTF-8, and leaves other text as it is. Throws Error, naming
/// `file`, for what is not text.
std::string narrow_text(std::string bytes, std::string_view file);

/// `text` read as Windows-1252, in UTF-8. Nothing if it is UTF-8 already, or neither of the two.
std::optional<std::string> from_windows_1252(std::string_view text);

}  // namespace pinfeed::sources
