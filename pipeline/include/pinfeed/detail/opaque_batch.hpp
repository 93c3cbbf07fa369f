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
// writes an order into a slot. The worker answers with blocks of bytes, rows that it leaves to
// device stages, and a message that tells how they make a batch. Only the host reads the order and
// the message.

namespace pinfeed::detail {

/// The item of a worker that is busy with no sample in particular, or with one that has no number.
inline constexpr std::int64_t kWholeBatch = INT64_MAX;

/// A row that a device stage finishes. It has either a file or pixels.
struct DeferredRow {
  std::span<const std::byte> file;
  std::span<const std::byte> plan;
  std::span<const std::byte> pixels;
  /// For messages. It may be empty.
  std::span<const std::byte> name;
};

/// The rows of one stage. Its `formats` go through the slot, since only the worker knows them.
struct DeferredGroup {
  std::span<const std::byte> formats;
  std::vector<DeferredRow> rows;
};

struct DeferredStage {
  DeviceStage stage;
  /// The fields in which it finds its rows' files, plans and pixels.
  std::array<std::string, 3> inputs;
};

/// What the library that understands deferred rows does with them.
struct DeferredHooks {
  using Room = std::function<std::span<std::byte>(std::size_t size_bytes)>;

  /// In the parent.
  DeferredStage (*stage_of)(std::size_t group, std::string_view formats);
  /// In a worker: puts the pixels of a row that its stage has rejected into `room`, and may change
  /// its plan. Throws SampleError.
  void (*repair)(const DeferredRow& row, std::size_t number, std::span<std::byte> plan,
                 const Room& room);
};

struct SlotRegion {
  std::uint64_t offset = 0;
  std::uint64_t size_bytes = 0;
  bool in_arena = false;
};
struct OpaqueRecord;

/// The worker's side. What takes room in the slot throws RunAbandoned if the batch is not wanted.
class OpaqueAnswer {
 public:
  explicit OpaqueAnswer(Run& run);

  /// If the batch is made already and this run is for its rejected rows, does those.
  bool repairs(const DeferredHooks& hooks);

  Run& run() const noexcept { return run_; }
  /// Whether a worker has died in this batch.
  bool is_retry() const noexcept { return is_retry_; }
  std::span<const std::byte> order() const;
  /// Each becomes a uint8 field, in this order.
  std::span<std::byte> add_block(std::size_t size_bytes);
  /// Once for a batch. The stages' outputs follow the blocks.
  void defer(std::span<const DeferredGroup> groups);
  void finish(std::span<const std::byte> message, std::size_t rows);
  /// All that it has put into the slot.
  std::size_t size_bytes() const noexcept { return size_bytes_; }

 private:
  SlotRegion take(std::size_t size_bytes, std::size_t fixed_limit_bytes);
  SlotRegion store(std::span<const std::byte> bytes);
  std::span<std::byte> at(const SlotRegion& region) const;
  void note_time();

  Run& run_;
  OpaqueRecord& record_;
  bool is_retry_;
  std::int64_t start_ns_;
  std::size_t fixed_used_bytes_;
  std::size_t size_bytes_ = 0;
  std::vector<SlotRegion> blocks_;
};

}  // namespace pinfeed::detail
