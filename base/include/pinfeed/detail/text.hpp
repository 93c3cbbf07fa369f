#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace pinfeed::detail {

/// "512 B", "147 MiB", "12.11 GiB".
std::string format_bytes(std::size_t bytes);

/// A user's text (a path, a tag, a command line) as valid UTF-8 that cannot steer a terminal:
/// control characters and stray bytes become \xNN.
std::string printable(std::string_view text);

/// The same for a whole message, whose line breaks are kept.
std::string printable_lines(std::string_view text);

/// strerror, safe in threads.
std::string errno_text(int number);

}  // namespace pinfeed::detail
