#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include <pinfeed/detail/input_file.hpp>

// The file holds the unpacked bytes, a checksum for each 4 KiB of them, and their number in 8
// bytes.

namespace pinfeed::storage {

/// What a gzip file unpacks to, in the disk cache. Processes that ask together unpack it once, and
/// it is not evicted while this lives.
class UnpackedCopy {
 public:
  /// An empty `cache_folder` is the default one.
  UnpackedCopy(InputFile& packed, const std::string& cache_folder, std::uint64_t max_bytes);
  UnpackedCopy(const UnpackedCopy&) = delete;
  UnpackedCopy& operator=(const UnpackedCopy&) = delete;
  ~UnpackedCopy();

  const std::string& path() const noexcept { return path_; }
  std::uint64_t size_bytes() const noexcept { return size_bytes_; }

  /// From any thread. A copy that is damaged or gone is made again.
  void read_at(std::uint64_t offset, std::span<std::byte> destination) const;

 private:
  bool reads_size();
  bool reads_intact(std::uint64_t offset, std::span<std::byte> destination) const;
  template <class Test>
  void unpack_unless(InputFile& packed, const Test& is_usable) const;
  void unpack(const InputFile& packed) const;

  std::string packed_path_;
  std::string cache_folder_;
  std::uint64_t max_bytes_;
  std::uint64_t name_;
  std::string path_;
  std::uint64_t size_bytes_ = 0;
};

}  // namespace pinfeed::storage
