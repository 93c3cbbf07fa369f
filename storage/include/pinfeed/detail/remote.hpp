#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <pinfeed/detail/object.hpp>
#include <pinfeed/remote_error.hpp>

// Reading URLs, from any thread or process. Each function throws RemoteError.

namespace pinfeed::storage {

/// Asks the server for the size and the version. Nothing if there is no such object.
std::optional<Object> find_remote(const std::string& url);

/// Fills `destination` from the thread's window, the disk cache or the server. The object's size is
/// known, and the range lies inside it.
void read_remote(const Object& object, std::uint64_t offset, std::span<std::byte> destination);

/// The same for all of an object. Throws SampleError if it has more than `max_bytes`, or if it is
/// missing and was never known to be there.
std::string read_whole_remote(const Object& object, std::uint64_t max_bytes);

/// Throws that SampleError.
void check_file_size(std::uint64_t size_bytes, std::uint64_t max_bytes);

struct RemoteEntry {
  /// From the folder that was listed. A subfolder's name ends in a slash.
  std::string name{};
  std::uint64_t size_bytes = 0;
  std::string version{};
};

/// What lies directly in an s3:// folder, in byte order.
std::vector<RemoteEntry> list_remote_folder(const std::string& folder);
/// All below it, in byte order.
std::vector<RemoteEntry> list_remote_tree(const std::string& folder);
/// Whether there is anything below it. Only S3 has folders.
bool is_remote_folder(const std::string& url);

}  // namespace pinfeed::storage
