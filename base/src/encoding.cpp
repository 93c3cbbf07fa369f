#include <pinfeed/detail/encoding.hpp>

#include <iconv.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <memory>

#include <pinfeed/detail/messages.hpp>

namespace pinfeed::detail {

DecodedText decode_text(std::string_view bytes, const std::string& encoding) {
  iconv_t opened = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(opened) == -1) {
    fail("there is no encoding \"{}\".\n  Use a name that iconv -l lists, such as UTF-8 or LATIN1.",
         encoding);
  }
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  DecodedText result;
  std::array<char, 1 << 14> buffer{};
  char* in = const_cast<char*>(bytes.data());
  for (std::size_t in_left = bytes.size(); !result.is_whole;) {
    // A last call without input gives up a letter that was held back in case an accent follows.
    result.is_whole = in_left == 0;
    char* out = buffer.data();
    std::size_t out_left = buffer.size();
    const bool is_invalid = iconv(opened, result.is_whole ? nullptr : &in, &in_left, &out,
                                  &out_left) == static_cast<std::size_t>(-1) &&
                            errno != E2BIG;
    result.text.append(buffer.data(), out);
    if (is_invalid) break;
  }
  return result;
}

std::string wide_encoding_by_mark(std::string_view bytes) {
  if (bytes.starts_with(std::string_view("\xff\xfe\0\0", 4))) return "UTF-32LE";
  if (bytes.starts_with(std::string_view("\0\0\xfe\xff", 4))) return "UTF-32BE";
  if (bytes.starts_with("\xff\xfe")) return "UTF-16LE";
  return bytes.starts_with("\xfe\xff") ? "UTF-16BE" : "";
}

}  // namespace pinfeed::detail
