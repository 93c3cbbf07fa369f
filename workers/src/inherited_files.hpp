#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace pinfeed::detail {

/// The numbers of this process's descriptors. Empty without /proc.
std::vector<int> open_descriptor_numbers();

/// The path that a descriptor was opened with.
std::string descriptor_target(int number);

/// The regular files that a process has open, other than descriptors 0 to 2. Its forks share one
/// offset in each, so one worker's seek would move another's read.
class InheritedFiles {
 public:
  /// Notes the offsets as they stand. For a process with one thread.
  InheritedFiles();

  /// In a fork: opens each read-only file anew under its number, at the noted offset.
  void separate_offsets();
  /// The path of one of those whose offset has moved since.
  std::optional<std::string> find_read_file() const;

  /// A writable file keeps its shared offset, or writers would overwrite each other. So does one
  /// that cannot be opened again. Returns the path of one whose offset has moved since the last
  /// call, unless the move was an append.
  std::optional<std::string> find_moved_offset();

 private:
  struct File {
    int number;
    int flags;
    dev_t device;
    ino_t inode;
    off_t offset;
    off_t size_bytes;

    /// The data set may have closed it, and opened another under its number.
    bool is_still_open() const;
    bool reopen() const;
  };

  std::vector<File> read_only_;
  std::vector<File> separated_;
  std::vector<File> shared_;
};

}  // namespace pinfeed::detail
