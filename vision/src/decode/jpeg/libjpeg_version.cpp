#include "decode/jpeg/libjpeg_version.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <cstdio>
#include <span>
#include <string_view>

// After <cstdio>, which it needs.
#include <jpeglib.h>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>

namespace pinfeed::vision::detail {
namespace {

/// An address among the library's strings.
const char* string_of_libjpeg() {
  jpeg_error_mgr errors{};
  return jpeg_std_error(&errors)->jpeg_message_table[0];
}

/// The segment of a loaded file that holds `address`.
std::string_view loaded_segment_of(const char* address) {
  // It starts as the one byte, and grows to the segment.
  std::string_view found(address, 1);
  dl_iterate_phdr(
      [](dl_phdr_info* file, std::size_t, void* result) {
        auto& view = *static_cast<std::string_view*>(result);
        for (const auto& segment : std::span(file->dlpi_phdr, file->dlpi_phnum)) {
          const std::uintptr_t offset =
              reinterpret_cast<std::uintptr_t>(view.data()) - file->dlpi_addr - segment.p_vaddr;
          if (segment.p_type != PT_LOAD || offset >= segment.p_filesz) continue;
          view = {view.data() - offset, segment.p_filesz};
          return 1;
        }
        return 0;
      },
      &found);
  return found;
}

/// No function tells the release. libjpeg-turbo keeps it among its strings, to be searched for.
int find_libjpeg_turbo_release() {
  constexpr std::string_view kLabel = "libjpeg-turbo version ";
  std::string_view rest = loaded_segment_of(string_of_libjpeg());
  // Linked statically, the segment also holds our own label.
  for (std::size_t at = 0; (at = rest.find(kLabel)) != std::string_view::npos;) {
    rest.remove_prefix(at + kLabel.size());
    int release = 0;
    std::string_view text = rest.substr(0, 12);
    for (int scale = 1'000'000; scale > 0 && !text.empty(); scale /= 1000) {
      std::uint8_t number = 0;
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
      if (error != std::errc()) break;
      release += number * scale;
      text.remove_prefix(std::min<std::size_t>(end - text.data() + 1, text.size()));
    }
    if (release != 0) return release;
  }
  return 0;
}

[[noreturn]] void refuse_libjpeg(j_common_ptr info) {
  std::array<char, JMSG_LENGTH_MAX> cause{};
  info->err->format_message(info, cause.data());
  Dl_info library{};
  const bool is_named = dladdr(string_of_libjpeg(), &library) != 0;
  throw Error(fmt::format(
      "pinfeed was compiled with the jpeglib.h of another libjpeg than the one that is loaded, {}: "
      "{}.\n  Build pinfeed again, with the header and the library from one installation.",
      pinfeed::detail::printable(is_named ? library.dli_fname : "libjpeg"), cause.data()));
}

}  // namespace

void check_libjpeg_accepts(int header_version) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct info{};
  info.err = jpeg_std_error(&errors);
  errors.error_exit = refuse_libjpeg;
  jpeg_CreateDecompress(&info, header_version, sizeof info);
  jpeg_destroy_decompress(&info);
}

void check_libjpeg() {
  [[maybe_unused]] static const bool is_accepted = (check_libjpeg_accepts(JPEG_LIB_VERSION), true);
}

int loaded_libjpeg_turbo() {
  static const int release = find_libjpeg_turbo_release();
  return release;
}

}  // namespace pinfeed::vision::detail
