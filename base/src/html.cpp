#include <pinfeed/detail/html.hpp>

#include <pinfeed/detail/text.hpp>

namespace pinfeed::detail {

std::string html_text(std::string_view text) {
  std::string html;
  for (const char letter : printable_lines(text)) {
    if (std::string_view("&<>\"'").find(letter) == std::string_view::npos) {
      html += letter;
    } else {
      html += "&#" + std::to_string(static_cast<int>(letter)) + ';';
    }
  }
  return html;
}

}  // namespace pinfeed::detail
