#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <pinfeed/detail/input_file.hpp>

struct z_stream_s;

namespace pinfeed::storage {

inline bool is_gzip(std::string_view start) noexcept { return start.starts_with("\x1f\x8b"); }

/// The name of the packing that a file starts with, if it is one that is not read: "zip", "xz".
std::string_view foreign_packing(std::string_view start) noexcept;

/// Unpacks a gzip file from its start, however many members it has.
class GzipReader {
 public:
  /// `file` outlives the reader.
  explicit GzipReader(const InputFile& file);
  ~GzipReader();

  /// Fills `destination`, or returns a smaller count at the end. Throws Error for damage.
  std::size_t read(std::span<char> destination);

 private:
  const InputFile* file_;
  std::unique_ptr<z_stream_s> stream_;
  std::string input_;
  /// Where `input_` ends in the file.
  std::uint64_t offset_ = 0;
  bool has_ended_ = false;
};

}  // namespace pinfeed::storage
