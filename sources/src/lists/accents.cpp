#include <pinfeed/detail/accents.hpp>

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <memory>

namespace pinfeed::sources {
namespace {

std::string normal_form(std::string_view text, utf8proc_option_t form) {
  utf8proc_uint8_t* mapped = nullptr;
  const auto size = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                 std::ssize(text), &mapped, form);
  const std::unique_ptr<void, void (*)(void*)> owner(mapped, std::free);
  return size < 0 ? std::string(text) : std::string(mapped, mapped + size);
}

}  // namespace

std::string with_joined_accents(std::string_view text) {
  return normal_form(text, static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
}

std::string with_folded_case(std::string_view text) {
  return normal_form(
      text, static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD));
}

std::string spelling_below(std::string_view root, std::string name) {
  if (std::ranges::all_of(name, [](unsigned char c) { return c < 0x80; })) return name;
  const auto is_file = [&root](const std::string& spelling) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(std::filesystem::path(root) / spelling, ignored);
  };
  for (const std::string& other :
       {with_joined_accents(name), normal_form(name, UTF8PROC_DECOMPOSE)}) {
    if (other != name && !is_file(name) && is_file(other)) return other;
  }
  return name;
}

std::string class_spelling(std::string_view label) {
  constexpr char kAccentLead = '\xcc';
  std::string name(label);
  for (std::size_t at = 0; (at = name.find(kAccentLead, at + 1)) != std::string::npos;) {
    const std::string letter = with_joined_accents(name.substr(at - 1, 3));
    // Latin-1, Latin Extended-A, and the four Romanian letters with a comma below.
    if (letter.size() == 2 && (letter <= "ž" || (letter >= "Ș" && letter <= "ț"))) {
      name.replace(at - 1, 3, letter);
    }
  }
  return name;
}

}  // namespace pinfeed::sources
