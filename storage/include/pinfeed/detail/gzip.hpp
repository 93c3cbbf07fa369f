#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <pinfeed/detail/input_file.hpp>

struct gzFile_s;

namespace pinfeed::storage {

inline bool is_gzip(std::string_view start) noexcept { return start.starts_with("\x1f\x8b"); }

/// The name of the packing that a file starts with, if it is one that is not read: "zip", "xz".
std::string_view foreign_packing(std::string_view start) noexcept;

/// Unpacks a gzip file from its start, however many members it has.
class GzipReader {
 public:
  explicit GzipReader(const InputFile& file);

  /// Fills `destination`, or returns a smaller count at the end. Throws Error for damage.
  std::size_t read(std::span<char> destination);

 private:
  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> stream_;
};

}  // namespace pinfeed::storage
