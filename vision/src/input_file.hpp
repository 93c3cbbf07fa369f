#pragma once

#include <cstddef>
#include <span>

namespace pinfeed::vision::detail {

/// A regular file that is read once, whole. Its SampleErrors give the cause, but not the path.
class InputFile {
 public:
  explicit InputFile(const char* path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  std::size_t size_bytes() const noexcept { return size_bytes_; }
  void read(std::span<std::byte> destination) const;

  /// Starts reading the file into the page cache, and does not wait.
  static void read_ahead(const char* path, std::size_t most_bytes) noexcept;

 private:
  int descriptor_;
  std::size_t size_bytes_ = 0;
};

}  // namespace pinfeed::vision::detail
