#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>
#include <pinfeed/log.hpp>

namespace pinfeed::fuzz {

inline void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "broken rule: %s\n", rule);
  std::abort();
}

/// A folder that lasts as long as the process.
inline const std::filesystem::path& scratch_folder() {
  static const struct Folder {
    Folder() {
      std::string name = std::filesystem::temp_directory_path() / "pinfeed-fuzz-XXXXXX";
      require(mkdtemp(name.data()) != nullptr, "a temporary folder can be made");
      path = name;
    }
    ~Folder() {
      std::error_code ignored;
      std::filesystem::remove_all(path, ignored);
    }
    std::filesystem::path path;
  } folder;
  return folder.path;
}

inline std::filesystem::path as_file(std::string_view bytes, const char* name = "input") {
  std::filesystem::path path = scratch_folder() / name;
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

/// Any input may be refused with an Error whose text is printable. All else is a finding.
template <class Parse>
int accept_or_refuse(const std::uint8_t* data, std::size_t size, const Parse& parse) {
  set_log_sink([](LogLevel /*level*/, std::string_view /*line*/) {});
  try {
    parse(std::string_view(reinterpret_cast<const char*>(data), size));
  } catch (const Error& error) {
    require(detail::printable_lines(error.what()) == error.what(), "messages are printable");
  }
  return 0;
}

}  // namespace pinfeed::fuzz
