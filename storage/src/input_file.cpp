#include <pinfeed/detail/input_file.hpp>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <limits>

#include <pinfeed/detail/remote.hpp>
#include <pinfeed/detail/unpacked_copy.hpp>
#include <pinfeed/detail/url_messages.hpp>

#include "cache/cached_object.hpp"
#include "remote/download.hpp"

namespace pinfeed::storage {
namespace {

using detail::errno_text;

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

InputFile::InputFile(const std::string& path, bool is_sample, const std::string& cache_folder)
    : is_sample_(is_sample),
      path_(is_sample ? std::string() : path),
      descriptor_(is_url(path) ? -1 : open_to_read(path.c_str())) {
  if (!descriptor_.is_open()) {
    if (is_url(path)) {
      open_remote(path, cache_folder);
      return;
    }
    refuse_other_scheme(path);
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
  changed_ns_ = status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec;
}

InputFile::InputFile(const UnpackedCopy& copy)
    : is_sample_(false),
      path_(copy.path()),
      descriptor_(-1),
      size_bytes_(copy.size_bytes()),
      read_unpacked_(std::bind_front(&UnpackedCopy::read_at, &copy)) {}

void InputFile::open_remote(const std::string& url, const std::string& cache_folder) {
  // A sample is read whole, so one request brings its size and its bytes.
  constexpr std::uint64_t kLargestSampleBytes = std::uint64_t{1} << 30;
  if (is_sample_) buffer_ = read_whole_remote({url}, kLargestSampleBytes);
  std::optional<Object> object = is_sample_ ? Object{url, buffer_.size()} : find_remote(url);
  if (!object) fail<RemoteError>("cannot open {}: the server answered 404.\n  Check the URL.", url);
  object->cache_folder = cache_folder;
  size_bytes_ = object->size_bytes;
  remote_ = std::make_shared<const Object>(std::move(*object));
}

// While reads go forward, each request goes on from the last one and is larger.
void InputFile::refill(std::uint64_t offset, std::size_t count) const {
  constexpr std::uint64_t kLargestStepBytes = std::uint64_t{8} << 20;
  const std::uint64_t buffer_end = buffer_offset_ + buffer_.size();
  const std::uint64_t step = std::min(16 * buffer_.size(), kLargestStepBytes);
  const bool goes_on = offset >= buffer_offset_ && offset <= buffer_end + kLargestStepBytes / 8;
  const auto [first, end] = whole_blocks(*remote_, goes_on ? buffer_end : offset,
                                         std::max(offset + count, goes_on ? buffer_end + step : 0));
  std::string bytes = goes_on && offset < first ? buffer_.substr(offset - buffer_offset_) : "";
  const std::size_t kept = bytes.size();
  bytes.resize(kept + end - first);
  const auto fresh = std::as_writable_bytes(std::span(bytes)).subspan(kept);
  if (uses_cache_) {
    download_cached(*remote_, first, fresh);
  } else {
    download(*remote_, first, fresh);
  }
  buffer_ = std::move(bytes);
  buffer_offset_ = first - kept;
}

void InputFile::read_at(std::uint64_t offset, std::span<std::byte> destination) const {
  if (read_unpacked_) return read_unpacked_(offset, destination);
  if (remote_) {
    if (destination.empty()) return;
    const std::uint64_t end = offset + destination.size();
    if (end > size_bytes_) fail("{} ends at byte {}, before byte {}.", path_, size_bytes_, end);
    if (offset < buffer_offset_ || end > buffer_offset_ + buffer_.size()) {
      refill(offset, destination.size());
    }
    std::memcpy(destination.data(), &buffer_[offset - buffer_offset_], destination.size());
    return;
  }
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
  if (remote_) {
    const auto owner = std::make_shared<const std::string>(read_whole_remote(*remote_, size));
    return {owner, *owner};
  }
  void* address = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor(), 0);
  // Only a shared mapping can be pinned without a copy, but some FUSE file systems allow none.
  if (address == MAP_FAILED) address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor(), 0);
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
  if (is_url(path)) return;
  const FileDescriptor file(open_to_read(path.c_str()));
  if (!file.is_open()) return;
  const auto length = std::min<std::uint64_t>(size_bytes, std::numeric_limits<off_t>::max());
  posix_fadvise(file.get(), static_cast<off_t>(offset), static_cast<off_t>(length),
                POSIX_FADV_WILLNEED);
}

std::uint64_t read_into_page_cache(const std::string& path, std::uint64_t offset,
                                   std::uint64_t size_bytes) noexcept {
  const FileDescriptor file(open_to_read(path.c_str()));
  const off_t file_bytes = lseek(file.get(), 0, SEEK_END);
  if (file_bytes <= static_cast<off_t>(offset) || size_bytes == 0) return 0;
  const std::uint64_t length =
      std::min(size_bytes, static_cast<std::uint64_t>(file_bytes) - offset);
  posix_fadvise(file.get(), static_cast<off_t>(offset), static_cast<off_t>(length),
                POSIX_FADV_WILLNEED);
  std::byte last{};
  fill(file.get(), offset + length - 1, {}, {&last, 1});
  return length;
}

}  // namespace pinfeed::storage
