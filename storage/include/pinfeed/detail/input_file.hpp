#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <pinfeed/detail/file_descriptor.hpp>
#include <pinfeed/detail/object.hpp>

namespace pinfeed::storage {

class UnpackedCopy;

/// Bytes that stay valid while `owner` lives.
struct SharedBytes {
  std::shared_ptr<const void> owner;
  std::string_view bytes;
};

/// A regular file or a URL, open for reading by byte range. One of a URL is for one thread at a
/// time.
class InputFile {
 public:
  /// Every failure is an Error that names the file.
  explicit InputFile(const std::string& path, const std::string& cache_folder = {})
      : InputFile(path, false, cache_folder) {}
  /// `copy` outlives this, which cannot be mapped.
  explicit InputFile(const UnpackedCopy& copy);
  /// Opens a sample's file without allocating. It keeps no path(), so its failures are SampleErrors
  /// that give only the cause, and the caller adds the sample's name.
  static InputFile of_sample(const std::string& path) { return {path, true, {}}; }

  const std::string& path() const noexcept { return path_; }
  /// Null for a local file.
  const std::shared_ptr<const Object>& remote() const noexcept { return remote_; }
  std::uint64_t size_bytes() const noexcept { return size_bytes_; }
  /// When the file last changed in any way. Unlike its modification time, no program can set it.
  std::int64_t changed_ns() const noexcept { return changed_ns_; }

  /// Fills all of `destination`, or throws.
  void read_at(std::uint64_t offset, std::span<std::byte> destination) const;
  /// `count` bytes, or as many as there are. Of a URL, reads that go forward become few requests.
  std::string read_at(std::uint64_t offset, std::size_t count) const;
  /// The mapping holds no descriptor, and outlives this object. A URL is read into memory.
  SharedBytes map() const;
  /// For bytes that are read once, and kept in another form.
  void bypass_cache() noexcept { uses_cache_ = false; }

 private:
  InputFile(const std::string& path, bool is_sample, const std::string& cache_folder);
  void open_remote(const std::string& url, const std::string& cache_folder);
  void refill(std::uint64_t offset, std::size_t count) const;
  int descriptor() const noexcept { return descriptor_.get(); }
  [[noreturn]] void fail_to_read() const;

  bool is_sample_;
  std::string path_;
  FileDescriptor descriptor_;
  std::uint64_t size_bytes_ = 0;
  std::int64_t changed_ns_ = 0;
  std::function<void(std::uint64_t, std::span<std::byte>)> read_unpacked_;

  std::shared_ptr<const Object> remote_;
  bool uses_cache_ = true;
  /// The bytes of a URL that were read last.
  mutable std::string buffer_;
  mutable std::uint64_t buffer_offset_ = 0;
};

/// Fills `head` and then `body` from `offset` on, with one read and without asking for the file's
/// size. Returns false if the file ends first. Any other failure is a SampleError with the path.
bool read_range(const std::string& path, std::uint64_t offset, std::span<std::byte> head,
                std::span<std::byte> body);

/// Starts reading a range into the page cache, and does not wait. Failures are left to the read.
void read_ahead(const std::string& path, std::uint64_t offset, std::uint64_t size_bytes) noexcept;

/// The same, but waits for the range's end to arrive. Returns how much of it the file has.
std::uint64_t read_into_page_cache(const std::string& path, std::uint64_t offset,
                                   std::uint64_t size_bytes) noexcept;

}  // namespace pinfeed::storage
