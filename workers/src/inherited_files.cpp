#include "inherited_files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <utility>

#include <pinfeed/detail/parse.hpp>

namespace pinfeed::detail {
namespace {

/// It does nothing to a read-only file. A reader that closes an inherited file and opens the same
/// one again mostly gets the same number, and this flag tells the two apart.
constexpr int kSeparatedMark = O_APPEND;

std::string descriptor_link(int number) { return fmt::format("/proc/self/fd/{}", number); }

bool is_file(int number, dev_t device, ino_t inode) {
  struct stat facts {};
  return fstat(number, &facts) == 0 && facts.st_dev == device && facts.st_ino == inode;
}

}  // namespace

std::vector<int> open_descriptor_numbers() {
  std::vector<int> numbers;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end; entry != end;
       entry.increment(error)) {
    if (const auto number = parse_number<int>(entry->path().filename().native())) {
      numbers.push_back(*number);
    }
  }
  return numbers;
}

std::string descriptor_target(int number) {
  std::error_code closed;
  return std::filesystem::read_symlink(descriptor_link(number), closed);
}

InheritedFiles::InheritedFiles() {
  std::vector<int> numbers = open_descriptor_numbers();
  if (numbers.empty()) {
    // Without /proc none can be reopened, but the usual numbers can be found and warned of.
    for (int number = 0; number < FD_SETSIZE; ++number) numbers.push_back(number);
  }
  for (const int number : numbers) {
    struct stat facts {};
    if (number <= STDERR_FILENO || fstat(number, &facts) != 0 || !S_ISREG(facts.st_mode)) continue;
    const File file{number,       fcntl(number, F_GETFL),     facts.st_dev,
                    facts.st_ino, lseek(number, 0, SEEK_CUR), facts.st_size};
    if (file.offset < 0) continue;
    if ((file.flags & O_ACCMODE) == O_RDONLY) {
      read_only_.push_back(file);
      continue;
    }
    const bool only_appends = (file.flags & (O_ACCMODE | O_APPEND)) == (O_WRONLY | O_APPEND);
    const bool is_console = is_file(STDOUT_FILENO, file.device, file.inode) ||
                            is_file(STDERR_FILENO, file.device, file.inode);
    if (!only_appends && !is_console) shared_.push_back(file);
  }
}

bool InheritedFiles::File::is_still_open() const { return is_file(number, device, inode); }

bool InheritedFiles::File::reopen() const {
  // Through /proc, since the file may have been renamed or deleted.
  const int own = TEMP_FAILURE_RETRY(
      open(descriptor_link(number).c_str(), (flags & ~O_NOFOLLOW) | O_CLOEXEC | kSeparatedMark));
  if (own < 0) return false;
  const int on_exec = (fcntl(number, F_GETFD) & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0;
  const bool is_done = lseek(own, offset, SEEK_SET) == offset && dup3(own, number, on_exec) >= 0;
  close(own);
  return is_done;
}

void InheritedFiles::separate_offsets() {
  for (const File& file : read_only_) {
    if (file.is_still_open()) (file.reopen() ? separated_ : shared_).push_back(file);
  }
}

std::optional<std::string> InheritedFiles::find_read_file() const {
  for (const File& file : separated_) {
    if (lseek(file.number, 0, SEEK_CUR) != file.offset && file.is_still_open() &&
        (fcntl(file.number, F_GETFL) & kSeparatedMark) == kSeparatedMark) {
      return descriptor_target(file.number);
    }
  }
  return std::nullopt;
}

std::optional<std::string> InheritedFiles::find_moved_offset() {
  std::optional<std::string> path;
  for (File& file : shared_) {
    struct stat facts {};
    if (lseek(file.number, 0, SEEK_CUR) == file.offset || fstat(file.number, &facts) != 0 ||
        facts.st_dev != file.device || facts.st_ino != file.inode) {
      continue;
    }
    // Read after the size, so that an append in between cannot leave it short of that.
    file.offset = lseek(file.number, 0, SEEK_CUR);
    const off_t size_before = std::exchange(file.size_bytes, facts.st_size);
    if (file.offset <= size_before || file.offset < file.size_bytes) {
      path = descriptor_target(file.number);
    }
  }
  return path;
}

}  // namespace pinfeed::detail
