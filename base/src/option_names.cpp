#include <pinfeed/detail/option_names.hpp>

#include <algorithm>
#include <atomic>

namespace pinfeed::detail {
namespace {

std::atomic<Reader> current_reader{Reader::cpp};

}  // namespace

Reader set_reader(Reader reader) noexcept { return current_reader.exchange(reader); }

const char* spelled(const Spellings& spellings) noexcept {
  const Reader reader = current_reader;
  if (reader == Reader::cpp) return spellings.cpp;
  return reader == Reader::python ? spellings.python : spellings.command;
}

std::string option(std::string_view name) {
  std::string text(name);
  if (current_reader != Reader::command) return text;
  std::ranges::replace(text, '_', '-');
  return text.insert(0, "--");
}

std::string option(std::string_view name, std::string_view value) {
  return option(name)
      .append(spelled({"=", "='", " "}))
      .append(value)
      .append(spelled({.cpp = "", .python = "'"}));
}

std::string with_options(std::string_view pattern) {
  std::string text;
  for (bool is_name = false; !pattern.empty(); is_name = !is_name) {
    const std::string_view part = pattern.substr(0, pattern.find('`'));
    text += is_name ? option(part) : std::string(part);
    pattern.remove_prefix(std::min(part.size() + 1, pattern.size()));
  }
  return text;
}

std::string limit_option(std::string_view name) {
  return spelled({.cpp = "", .python = "a limit that only the C++ library has options for: "}) +
         option(name);
}

}  // namespace pinfeed::detail
