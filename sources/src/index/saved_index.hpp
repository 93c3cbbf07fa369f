#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <pinfeed/detail/atomic_file.hpp>
#include <pinfeed/detail/input_file.hpp>

#include "index/string_pool.hpp"

// A saved index is the line "pinfeed KIND VERSION", then sections that each start with their
// length in bytes (8 bytes, little endian), then the CRC-32 of all that (4 bytes). Version 2 adds
// sections at the end, with the versions of remote objects.

namespace pinfeed::sources {

class IndexWriter {
 public:
  /// Without versions it writes version 1, which every release reads.
  IndexWriter(std::string path, std::string_view kind, bool has_versions);

  /// These two leave out the secrets of URLs, and refuse what may be one.
  void put_path(std::string_view path);
  void put_paths(const StringPool& paths);
  void put(std::string_view bytes);
  void put(const StringPool& pool);
  void put(const std::vector<std::string>& texts);
  template <class T>
  void put(const std::vector<T>& values) {
    static_assert(std::has_unique_object_representations_v<T>, "padding would be written");
    put({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
  }
  void commit();

 private:
  void append(std::string_view bytes);
  std::string public_path(std::string_view path);

  storage::AtomicFile file_;
  std::uint32_t checksum_ = 0;
  bool has_left_out_secrets_ = false;
};

/// Reads the sections in the order in which they were put. Throws Error for any damage.
class IndexReader {
 public:
  IndexReader(std::string path, std::string_view kind);

  int version() const noexcept { return version_; }
  std::string_view bytes();
  StringPool pool();
  std::vector<std::string> texts();
  template <class T>
  std::vector<T> values() {
    const std::string_view section = bytes();
    require(section.size() % sizeof(T) == 0);
    std::vector<T> result(section.size() / sizeof(T));
    if (!result.empty()) std::memcpy(result.data(), section.data(), section.size());
    return result;
  }

  void require(bool is_sound) const;
  void require_end() const { require(rest_.empty()); }

 private:
  std::string path_;
  storage::SharedBytes mapping_;
  std::string_view rest_;
  int version_ = 0;
};

}  // namespace pinfeed::sources
