#pragma once

#include <cstddef>
#include <functional>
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
  /// So do `bytes`. `name` is for messages.
  GzipReader(std::string name, std::string_view bytes);
  ~GzipReader();

  /// Fills `destination`, or returns a smaller count at the end. Throws Error for damage.
  std::size_t read(std::span<char> destination);

 private:
  using Source = std::function<std::string(std::uint64_t offset, std::size_t count)>;
  GzipReader(std::string name, std::uint64_t size_bytes, Source read_at);

  std::string name_;
  std::uint64_t size_bytes_;
  Source read_at_;
  std::unique_ptr<z_stream_s> stream_;
  std::string input_;
  /// Where `input_` ends in the file.
  std::uint64_t offset_ = 0;
  bool has_ended_ = false;
};

}  // namespace pinfeed::storage
