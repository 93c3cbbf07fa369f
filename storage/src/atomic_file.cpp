#include <pinfeed/detail/atomic_file.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <random>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/detail/url.hpp>
#include <pinfeed/error.hpp>

namespace pinfeed::storage {

AtomicFile::AtomicFile(std::string path, const WriteOptions& options)
    : path_(std::move(path)), options_(options), descriptor_(create()) {
  require(descriptor_.is_open());
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

int AtomicFile::create() {
  constexpr int kFlags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY;
  if (is_url(path_)) fail("URLs are only read, so write a local file and upload it");
  struct stat status {};
  if ((options_.allow_special ? lstat : stat)(path_.c_str(), &status) == 0 &&
      !S_ISREG(status.st_mode)) {
    if (!options_.allow_special) fail("it is not a regular file");
    return open(path_.c_str(), kFlags | O_TRUNC, 0666);
  }
  // The name is random, since processes on several machines may write to one folder.
  temporary_ = fmt::format("{}.{:08x}{}", path_, std::random_device()(), kUnfinished);
  return open(temporary_.c_str(), kFlags | O_EXCL, 0666);
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_.get(), bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    require(count >= 0);
    bytes.remove_prefix(static_cast<std::size_t>(count));
  }
}

void AtomicFile::rewind() { require(lseek(descriptor_.get(), 0, SEEK_SET) == 0); }

void AtomicFile::commit() {
  require(!options_.sync || fsync(descriptor_.get()) == 0 || errno == EINVAL);
  require(descriptor_.close());
  require(temporary_.empty() || std::rename(temporary_.c_str(), path_.c_str()) == 0);
  temporary_.clear();
}

void AtomicFile::require(bool has_succeeded) const {
  if (!has_succeeded) fail(detail::errno_text(errno));
}

void AtomicFile::fail(std::string_view cause) const {
  throw Error(
      fmt::format(fmt::runtime(options_.failure), detail::printable(public_path(path_)), cause));
}

}  // namespace pinfeed::storage
