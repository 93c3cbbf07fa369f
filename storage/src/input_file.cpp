#include <pinfeed/detail/input_file.hpp>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <limits>

#include <pinfeed/detail/messages.hpp>

namespace pinfeed::storage {
namespace {

using detail::errno_text;
using detail::fail;

int open_to_read(const char* path) noexcept {
  // Without O_NONBLOCK, opening a named pipe waits for a writer.
  return static_cast<int>(
      TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)));
}

/// Returns how many bytes the file was too short to give, or -1 with errno set.
std::int64_t fill(int descriptor, std::uint64_t offset, std::span<std::byte> head,
                  std::span<std::byte> body) noexcept {
  while (!head.empty() || !body.empty()) {
    const std::array<iovec, 2> parts{{{head.data(), head.size()}, {body.data(), body.size()}}};
    const ssize_t result = preadv(descriptor, parts.data(), 2, static_cast<off_t>(offset));
    if (result < 0 && errno == EINTR) continue;
    if (result < 0) return -1;
    if (result == 0) break;
    const auto count = static_cast<std::size_t>(result);
    const std::size_t in_head = std::min(count, head.size());
    head = head.subspan(in_head);
    body = body.subspan(count - in_head);
    offset += count;
  }
  return std::ssize(head) + std::ssize(body);
}

}  // namespace

InputFile::InputFile(const char* path, bool is_sample)
    : is_sample_(is_sample), path_(is_sample ? "" : path), descriptor_(open_to_read(path)) {
  if (!descriptor_.is_open()) {
    if (is_sample_) fail<SampleError>("the file cannot be opened: {}.", errno_text(errno));
    fail("cannot open {}: {}.", path_, errno_text(errno));
  }
  struct stat status {};
  if (fstat(descriptor(), &status) != 0) fail_to_read();
  if (!S_ISREG(status.st_mode)) {
    if (is_sample_) throw SampleError("it is a folder, a pipe or a device, not a file.");
    fail("{} is a {}, where a file is needed.", path_,
         S_ISDIR(status.st_mode) ? "folder" : "pipe or device");
  }
  size_bytes_ = static_cast<std::uint64_t>(status.st_size);
  modified_ns_ = status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

void InputFile::read_at(std::uint64_t offset, std::span<std::byte> destination) const {
  const std::int64_t missing = fill(descriptor(), offset, {}, destination);
  if (missing == 0) return;
  if (missing < 0) fail_to_read();
  const std::uint64_t end = offset + destination.size() - static_cast<std::uint64_t>(missing);
  if (is_sample_) {
    fail<SampleError>("the file shrank from {} to {} bytes while it was being read.", size_bytes_,
                      end);
  }
  fail("{} ends at byte {}, {} bytes early.", path_, end, missing);
}

std::string InputFile::read_at(std::uint64_t offset, std::size_t count) const {
  std::string bytes(std::min(count, size_bytes_ - std::min(offset, size_bytes_)), '\0');
  read_at(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

SharedBytes InputFile::map() const {
  const std::size_t size = size_bytes_;
  if (size == 0) return {};
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor(), 0);
  if (address == MAP_FAILED) {
    fail("cannot map {} ({}) into memory: {}.", path_, detail::format_bytes(size),
         errno_text(errno));
  }
  return {std::shared_ptr<void>(address, [size](void* start) { munmap(start, size); }),
          {static_cast<const char*>(address), size}};
}

void InputFile::fail_to_read() const {
  if (is_sample_) fail<SampleError>("the file cannot be read: {}.", errno_text(errno));
  fail("cannot read {}: {}.", path_, errno_text(errno));
}

bool read_range(const std::string& path, std::uint64_t offset, std::span<std::byte> head,
                std::span<std::byte> body) {
  const FileDescriptor file(open_to_read(path.c_str()));
  const std::int64_t missing = file.is_open() ? fill(file.get(), offset, head, body) : -1;
  if (missing < 0) fail<SampleError>("cannot read {}: {}.", path, errno_text(errno));
  return missing == 0;
}

void read_ahead(const std::string& path, std::uint64_t offset, std::uint64_t size_bytes) noexcept {
  const FileDescriptor file(open_to_read(path.c_str()));
  if (!file.is_open()) return;
  const auto length = std::min<std::uint64_t>(size_bytes, std::numeric_limits<off_t>::max());
  posix_fadvise(file.get(), static_cast<off_t>(offset), static_cast<off_t>(length),
                POSIX_FADV_WILLNEED);
}

}  // namespace pinfeed::storage
