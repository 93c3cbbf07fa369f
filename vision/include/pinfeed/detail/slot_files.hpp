#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <pinfeed/detail/opaque_batch.hpp>

namespace pinfeed::vision::detail {

/// An encoded file's bytes, which may move once.
struct MovableFile {
  std::span<const std::byte> bytes;
  /// Empty while they lie in memory of somebody else's.
  std::vector<std::byte> own{};
};

/// Reads a worker's files straight into the slot of the batch that it is making, which saves a
/// copy. It takes as much room as the last batches could use. For one thread.
class SlotFiles {
 public:
  /// Throws SampleError, or RunAbandoned.
  std::shared_ptr<MovableFile> read(const std::string& path, pinfeed::detail::OpaqueAnswer& answer);
  /// The answer's files, as far as they are filled.
  std::span<const std::byte> filled() const noexcept { return room_.first(filled_bytes_); }
  /// The size of all files in the batch's table.
  void note_table(std::size_t file_bytes) noexcept { table_file_bytes_ = file_bytes; }
  /// Before the slot is given up. A file that is still in use is moved out of it.
  void end_batch();

 private:
  std::span<std::byte> room_;
  std::size_t filled_bytes_ = 0;
  std::size_t table_file_bytes_ = 0;
  std::size_t wanted_bytes_ = 0;
  std::size_t read_bytes_ = 0;
  std::vector<std::weak_ptr<MovableFile>> files_;
};

}  // namespace pinfeed::vision::detail
