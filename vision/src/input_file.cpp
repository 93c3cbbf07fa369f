#include "input_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <limits>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>

namespace pinfeed::vision::detail {
namespace {

int open_to_read(const char* path) noexcept {
  int descriptor = -1;
  do {
    // Without O_NONBLOCK, opening a named pipe waits for a writer.
    descriptor = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  } while (descriptor < 0 && errno == EINTR);
  return descriptor;
}

}  // namespace

InputFile::InputFile(const char* path) : descriptor_(open_to_read(path)) {
  if (descriptor_ < 0) {
    throw SampleError("the file cannot be opened: " + pinfeed::detail::errno_text(errno) + ".");
  }
  struct stat status {};
  const int failure = ::fstat(descriptor_, &status) == 0 ? 0 : errno;
  if (failure != 0 || !S_ISREG(status.st_mode)) {
    ::close(descriptor_);
    throw SampleError(failure != 0
                          ? "the file cannot be read: " + pinfeed::detail::errno_text(failure) + "."
                          : "it is a folder, a pipe or a device, not a file.");
  }
  size_bytes_ = static_cast<std::size_t>(status.st_size);
}

InputFile::~InputFile() { ::close(descriptor_); }

void InputFile::read(std::span<std::byte> destination) const {
  for (std::size_t done = 0; done < destination.size();) {
    const ssize_t got = ::read(descriptor_, destination.data() + done, destination.size() - done);
    if (got > 0) {
      done += static_cast<std::size_t>(got);
    } else if (got == 0) {
      throw SampleError(fmt::format("the file shrank from {} to {} bytes while it was being read.",
                                    size_bytes_, done));
    } else if (errno != EINTR) {
      throw SampleError("the file cannot be read: " + pinfeed::detail::errno_text(errno) + ".");
    }
  }
}

void InputFile::read_ahead(const char* path, std::size_t most_bytes) noexcept {
  const int descriptor = open_to_read(path);
  if (descriptor < 0) return;
  const auto length = std::min<std::size_t>(most_bytes, std::numeric_limits<off_t>::max());
  ::posix_fadvise(descriptor, 0, static_cast<off_t>(length), POSIX_FADV_WILLNEED);
  ::close(descriptor);
}

}  // namespace pinfeed::vision::detail
