#pragma once

#include <string>
#include <string_view>

#include <pinfeed/detail/file_descriptor.hpp>

namespace pinfeed::storage {

struct WriteOptions {
  /// commit() waits for the disk, so that a power cut cannot leave a damaged file under the name.
  bool sync = false;
  /// If the path is a link, a pipe or a device, such as /dev/stdout, write straight into it.
  /// Otherwise a link is replaced, and the others are refused.
  bool allow_special = false;
  /// The text of an Error, with places for the path and the cause.
  const char* failure = "cannot write {}: {}.";
};

/// A file that appears under its name, whole, at commit(), and otherwise leaves no trace.
/// Writes are not buffered.
class AtomicFile {
 public:
  /// Ends the name of a file that is not committed yet.
  static constexpr std::string_view kUnfinished = ".part";

  explicit AtomicFile(std::string path, const WriteOptions& options = {});
  ~AtomicFile();

  void write(std::string_view bytes);
  /// The next write starts at the first byte again.
  void rewind();
  void commit();

 private:
  int create();
  void require(bool has_succeeded) const;
  [[noreturn]] void fail(std::string_view cause) const;

  std::string path_;
  WriteOptions options_;
  std::string temporary_;  ///< Empty if there is nothing to rename or remove.
  FileDescriptor descriptor_;
};

}  // namespace pinfeed::storage
