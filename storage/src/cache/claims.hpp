#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include <pinfeed/detail/file_descriptor.hpp>

namespace pinfeed::storage {

/// The names of the cache entries that this process uses. It lists them in a file that it keeps
/// locked, so a claim ends with its process, however that ends. For one thread at a time.
class Claims {
 public:
  explicit Claims(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void add(std::uint64_t name, int holds);
  /// Ends one hold, and with the last the claim.
  void let_go(std::uint64_t name);
  void drop_unheld();

  /// Also removes the files of processes that have ended.
  std::unordered_set<std::uint64_t> of_all_processes() const;

 private:
  struct Claim {
    /// In the file.
    std::uint64_t offset = 0;
    int holds = 0;
  };

  void write(std::uint64_t name, std::uint64_t offset) const;

  std::filesystem::path folder_;
  std::optional<FileDescriptor> file_;
  std::unordered_map<std::uint64_t, Claim> claims_;
  std::uint64_t end_ = 0;
};

}  // namespace pinfeed::storage
