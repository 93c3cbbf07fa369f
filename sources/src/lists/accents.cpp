#include "lists/accents.hpp"

#include <array>

namespace pinfeed::sources {
namespace {

/// A mark and a joined letter take two bytes each, and a plain letter one.
struct Accent {
  std::string_view mark;
  std::string_view plain;
  std::string_view joined;
};

constexpr std::array<Accent, 14> kAccents{{
    {"\u0300", "AEIOUaeiou", "ÀÈÌÒÙàèìòù"},
    {"\u0301", "AEIOUYaeiouyCcLlNnRrSsZz", "ÁÉÍÓÚÝáéíóúýĆćĹĺŃńŔŕŚśŹź"},
    {"\u0302", "AEIOUaeiouCcGgHhJjSsWwYy", "ÂÊÎÔÛâêîôûĈĉĜĝĤĥĴĵŜŝŴŵŶŷ"},
    {"\u0303", "ANOanoIiUu", "ÃÑÕãñõĨĩŨũ"},
    {"\u0304", "AaEeIiOoUu", "ĀāĒēĪīŌōŪū"},
    {"\u0306", "AaEeGgIiOoUu", "ĂăĔĕĞğĬĭŎŏŬŭ"},
    {"\u0307", "CcEeGgIZz", "ĊċĖėĠġİŻż"},
    {"\u0308", "AEIOUaeiouyY", "ÄËÏÖÜäëïöüÿŸ"},
    {"\u030a", "AaUu", "ÅåŮů"},
    {"\u030b", "OoUu", "ŐőŰű"},
    {"\u030c", "CcDdEeLlNnRrSsTtZz", "ČčĎďĚěĽľŇňŘřŠšŤťŽž"},
    {"\u0326", "SsTt", "ȘșȚț"},
    {"\u0327", "CcGgKkLlNnRrSsTt", "ÇçĢģĶķĻļŅņŖŗŞşŢţ"},
    {"\u0328", "AaEeIiUu", "ĄąĘęĮįŲų"},
}};

/// `convert` gets the result so far and two bytes, and returns whether it has dealt with them.
template <class Convert>
std::string convert_accents(std::string_view text, const Convert& convert) {
  std::string result;
  while (!text.empty()) {
    bool is_converted = false;
    if (text.size() >= 2 && static_cast<unsigned char>(text[0]) >= 0xc0) {
      for (const Accent& accent : kAccents) {
        is_converted = is_converted || convert(result, text.substr(0, 2), accent);
      }
    }
    if (!is_converted) result += text[0];
    text.remove_prefix(is_converted ? 2 : 1);
  }
  return result;
}

}  // namespace

std::string with_joined_accents(std::string_view text) {
  return convert_accents(text,
                         [](std::string& result, std::string_view next, const Accent& accent) {
                           if (next != accent.mark || result.empty()) return false;
                           const std::size_t letter = accent.plain.find(result.back());
                           if (letter == std::string_view::npos) return false;
                           result.pop_back();
                           result += accent.joined.substr(2 * letter, 2);
                           return true;
                         });
}

std::string with_split_accents(std::string_view text) {
  return convert_accents(text,
                         [](std::string& result, std::string_view next, const Accent& accent) {
                           const std::size_t at = accent.joined.find(next);
                           if (at == std::string_view::npos) return false;
                           (result += accent.plain[at / 2]) += accent.mark;
                           return true;
                         });
}

}  // namespace pinfeed::sources
