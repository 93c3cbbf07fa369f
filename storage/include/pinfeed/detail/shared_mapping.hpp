#pragma once

#include <cstddef>
#include <span>
#include <utility>

namespace pinfeed::storage {

/// Owns a shared mapping, of a file or of zeros that children share. Pages are taken as they are
/// used.
class SharedMapping {
 public:
  SharedMapping() = default;
  /// Throws Error.
  explicit SharedMapping(std::size_t size_bytes, int descriptor = -1, std::size_t offset = 0,
                         int more_flags = 0);
  SharedMapping(SharedMapping&& other) noexcept { std::swap(bytes_, other.bytes_); }
  SharedMapping& operator=(SharedMapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~SharedMapping();

  /// The same pages of a read-only shared mapping, at another address. Empty if that is not
  /// possible.
  static SharedMapping alias_of(std::span<const std::byte> pages) noexcept;

  std::span<std::byte> bytes() const noexcept { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

}  // namespace pinfeed::storage
