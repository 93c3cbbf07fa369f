#include "io/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>

#include "io/messages.hpp"

namespace pinfeed::sources {

Descriptor::~Descriptor() {
  if (is_open()) close(number_);
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
InputFile::InputFile(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status {};
  if (!descriptor_.is_open() || fstat(descriptor(), &status) != 0) {
    fail("cannot open {}: {}.", path_, detail::errno_text(errno));
  }
  if (!S_ISREG(status.st_mode)) {
    fail("{} is a {}, where a file is needed.", path_,
         S_ISDIR(status.st_mode) ? "folder" : "pipe or device");
  }
  size_ = static_cast<std::uint64_t>(status.st_size);
  modified_ns_ = status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

void InputFile::read_at(std::uint64_t offset, std::span<char> destination) const {
  while (!destination.empty()) {
    const ssize_t count =
        pread(descriptor(), destination.data(), destination.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("cannot read {}: {}.", path_, detail::errno_text(errno));
    if (count == 0) fail("{} ends at byte {}, {} bytes early.", path_, offset, destination.size());
    offset += static_cast<std::uint64_t>(count);
    destination = destination.subspan(static_cast<std::size_t>(count));
  }
}

std::string InputFile::read_at(std::uint64_t offset, std::size_t count) const {
  std::string bytes(std::min(count, size_ - std::min(offset, size_)), '\0');
  read_at(offset, bytes);
  return bytes;
}

SharedBytes InputFile::map() const {
  if (size_ == 0) return {};
  void* address = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor(), 0);
  if (address == MAP_FAILED) {
    fail("cannot map {} ({}) into memory: {}.", path_, detail::format_bytes(size_),
         detail::errno_text(errno));
  }
  return {std::shared_ptr<void>(address, [size = size_](void* start) { munmap(start, size); }),
          {static_cast<const char*>(address), size_}};
}

// The name is random, since processes on several machines may write to one folder.
AtomicFile::AtomicFile(std::string path)
    : path_(std::move(path)),
      temporary_(fmt::format("{}.{:08x}{}", path_, std::random_device()(), kUnfinished)),
      descriptor_(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
  if (!descriptor_.is_open()) fail_to_write();
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_.get(), bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to_write();
    bytes.remove_prefix(static_cast<std::size_t>(count));
  }
}

void AtomicFile::commit() {
  if (fsync(descriptor_.get()) != 0 && errno != EINVAL) fail_to_write();
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) fail_to_write();
  temporary_.clear();
}

void AtomicFile::fail_to_write() const {
  fail("cannot write {}: {}.", path_, detail::errno_text(errno));
}

}  // namespace pinfeed::sources
