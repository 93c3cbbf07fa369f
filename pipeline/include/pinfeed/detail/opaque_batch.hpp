#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <pinfeed/detail/job.hpp>
#include <pinfeed/device_stage.hpp>

// A batch whose structure only the host's language knows, as that of a Python data set. The parent
// writes a task into a slot. The worker answers with blocks of bytes, a table of what it leaves to
// a device stage, and a message that tells how they make a batch. Only the host reads the task and
// the message.

namespace pinfeed::detail {

/// The item of a worker that is busy with no sample in particular, or with one that has no number.
inline constexpr std::int64_t kWholeBatch = INT64_MAX;

/// Gives memory of the size asked for.
using Room = std::function<std::span<std::byte>(std::size_t size_bytes)>;

/// What the library that understands a batch's table does with it.
struct TableStage {
  /// It consumes two fields of one row: the files and the table.
  DeviceStage stage;
  /// In a worker: puts a table that has no rejected rows into `room`. Throws SampleError.
  void (*repair)(std::span<const std::byte> files, std::span<const std::byte> table,
                 std::span<const bool> rejected, const Room& room);
};

struct OpaqueRecord;

/// The worker's side. What takes room in the slot throws RunAbandoned if the batch is not wanted.
class OpaqueAnswer {
 public:
  explicit OpaqueAnswer(Run& run);

  /// If the batch is made already and this run is for its rejected rows, does those.
  bool repairs(const TableStage& stage);

  Run& run() const noexcept { return run_; }
  /// Whether a worker has died in this batch.
  bool is_retry() const noexcept { return is_retry_; }
  std::span<const std::byte> task() const;
  /// Each becomes a uint8 field, in this order.
  std::span<std::byte> add_block(std::size_t size_bytes);
  /// Room for the table's files. It is the earlier call's, if that is large enough.
  std::span<std::byte> add_files(std::size_t size_bytes);
  /// Once for a batch. The stage's outputs follow the blocks.
  std::span<std::byte> add_table(std::size_t size_bytes, std::size_t rows);
  void finish(std::span<const std::byte> message, std::size_t rows);
  /// All that it has put into the slot.
  std::size_t size_bytes() const noexcept { return size_bytes_; }

 private:
  SlotRef take(std::size_t size_bytes, std::size_t fixed_limit_bytes);
  SlotRef store(std::span<const std::byte> bytes);
  void note_time();

  Run& run_;
  OpaqueRecord& record_;
  bool is_retry_;
  std::int64_t start_ns_;
  std::size_t fixed_used_bytes_;
  std::size_t size_bytes_ = 0;
  std::vector<SlotRef> blocks_;
};

}  // namespace pinfeed::detail
