#pragma once

#include <string>
#include <string_view>

// A message names an option through these functions, so that it is written as its reader would
// write it. Its text is then final: it can be wrapped, or sent from a worker, like any other.

namespace pinfeed::detail {

/// Who reads this process's errors and log lines.
enum class Reader { cpp, python, command };

/// For the Python module and the command, as they start. Returns the reader before.
Reader set_reader(Reader reader) noexcept;

/// An option with one name in C++ and Python: `path_column`, or `--path-column`.
std::string option(std::string_view name);

/// The same with one of its named values: `uneven=pad`, `uneven='pad'` or `--uneven pad`.
std::string option(std::string_view name, std::string_view value);

/// A message's own words, before a user's text goes into them, with option() of each `name`.
std::string with_options(std::string_view pattern);

/// A limit such as `max_pixels`, which Python has no argument for. It follows the word "raise".
std::string limit_option(std::string_view name);

/// A name or a remedy that follows no rule. What is left out is as in C++.
struct Spellings {
  const char* cpp;
  const char* python = cpp;
  const char* command = cpp;
};
const char* spelled(const Spellings& spellings) noexcept;

}  // namespace pinfeed::detail
