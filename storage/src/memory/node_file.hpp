#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <thread>

#include <pinfeed/detail/file_descriptor.hpp>

namespace pinfeed::storage {

/// A file in memory that all of a user's processes on a node get under one name. It has no path, so
/// it ends with its last holder, however that ends. Every holder hands it on over an abstract
/// socket.
class NodeFile {
 public:
  /// Warns and makes a file of its own if it cannot be shared. Throws Error.
  NodeFile(const std::string& name, std::size_t size_bytes);
  ~NodeFile();

  int descriptor() const noexcept { return file_->get(); }
  /// Whether it was there already.
  bool was_joined() const noexcept { return was_joined_; }
  /// For a forked child, which hands nothing on.
  void close_in_child(bool keeps_file) noexcept;

 private:
  bool listen_or_join(const std::string& name);
  bool receive(int connection);
  void serve() const;

  std::optional<FileDescriptor> file_;
  std::optional<FileDescriptor> listener_;
  FileDescriptor stop_;
  bool was_joined_ = false;
  std::thread server_;
};

}  // namespace pinfeed::storage
