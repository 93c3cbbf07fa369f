#include <pinfeed/detail/gzip.hpp>

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>

#include <pinfeed/detail/messages.hpp>

namespace pinfeed::storage {

using detail::fail;

std::string_view foreign_packing(std::string_view start) noexcept {
  if (start.starts_with("PK\x03\x04")) return "zip";
  if (start.starts_with("\x28\xb5\x2f\xfd")) return "zstd";
  if (start.starts_with("\3757zXZ")) return "xz";
  if (start.size() >= 10 && start.starts_with("BZh") && start.substr(4, 6) == "1AY&SY") {
    return "bzip2";
  }
  return {};
}

GzipReader::GzipReader(const InputFile& file) : path_(file.path()), stream_(nullptr, gzclose) {
  const int copy = fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0);
  if (copy < 0) fail("cannot read {}: {}.", path_, detail::errno_text(errno));
  stream_.reset(gzdopen(copy, "rb"));
  if (!stream_) {
    close(copy);
    throw std::bad_alloc();
  }
  gzbuffer(stream_.get(), 1U << 17);
}

std::size_t GzipReader::read(std::span<char> destination) {
  const std::size_t count = gzfread(destination.data(), 1, destination.size(), stream_.get());
  int status = Z_OK;
  gzerror(stream_.get(), &status);
  if (status == Z_ERRNO) fail("cannot read {}: {}.", path_, detail::errno_text(errno));
  if (status != Z_OK) {
    fail("cannot unpack {}: its gzip data is {}.\n  Download or copy it again.", path_,
         status == Z_BUF_ERROR ? "cut short" : "damaged");
  }
  return count;
}

}  // namespace pinfeed::storage
