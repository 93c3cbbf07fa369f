#pragma once

#include <unistd.h>

#include <utility>

namespace pinfeed::storage {

/// Owns a file descriptor, or holds -1. It takes no lock and no memory, so a sample can afford one.
class FileDescriptor {
 public:
  explicit FileDescriptor(int number) noexcept : number_(number) {}
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;
  ~FileDescriptor() { close(); }

  int get() const noexcept { return number_; }
  bool is_open() const noexcept { return number_ >= 0; }
  /// False, with errno set, if the file system reports a failed write only now.
  bool close() noexcept { return !is_open() || ::close(std::exchange(number_, -1)) == 0; }

 private:
  int number_;
};

}  // namespace pinfeed::storage
