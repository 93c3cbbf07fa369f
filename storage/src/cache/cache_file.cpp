#include "cache/cache_file.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>

#include <pinfeed/detail/url.hpp>

#include "remote/aws_account.hpp"

namespace pinfeed::storage {

std::uint64_t cache_hash(std::string_view text) {
  return std::hash<std::string_view>()(text) + geteuid();
}

std::string remote_name(std::string_view url) {
  // Two stores may have a bucket of the same name.
  return (is_s3_url(url) ? aws_account({}).endpoint : "") + url_identity(url);
}

std::vector<std::uint32_t> block_checksums(std::span<const std::byte> bytes,
                                           std::size_t block_bytes, std::uint64_t first_seed) {
  std::vector<std::uint32_t> checksums;
  for (std::size_t start = 0; start < bytes.size(); start += block_bytes) {
    const std::string_view block(reinterpret_cast<const char*>(&bytes[start]),
                                 std::min(block_bytes, bytes.size() - start));
    const auto sum = std::hash<std::string_view>()(block) + first_seed + checksums.size();
    checksums.push_back(std::max<std::uint32_t>(static_cast<std::uint32_t>(sum), 1));
  }
  return checksums;
}

int open_entry(const std::filesystem::path& file) {
  return open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

bool read_exactly(const FileDescriptor& file, std::span<std::byte> bytes, std::uint64_t offset) {
  // One call reads at most 2 GiB.
  while (!bytes.empty()) {
    const ssize_t count = pread(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count <= 0) return false;
    bytes = bytes.subspan(static_cast<std::size_t>(count));
    offset += static_cast<std::uint64_t>(count);
  }
  return true;
}

bool write_exactly(int descriptor, std::span<const std::byte> bytes, std::uint64_t offset) {
  errno = fits_file_limit(offset + bytes.size()) ? ENOSPC : EFBIG;  // A short write sets none.
  return errno != EFBIG && pwrite(descriptor, bytes.data(), bytes.size(),
                                  static_cast<off_t>(offset)) == std::ssize(bytes);
}

bool fits_file_limit(std::uint64_t size_bytes) noexcept {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size_bytes <= limit.rlim_cur;
}

}  // namespace pinfeed::storage
