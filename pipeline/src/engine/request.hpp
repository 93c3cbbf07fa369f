#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include <pinfeed/detail/ring.hpp>
#include <pinfeed/device_stage.hpp>
#include <pinfeed/rng.hpp>
#include <pinfeed/schema.hpp>

#include "batch/storage.hpp"

namespace pinfeed::detail {

/// Bytes of a row that a worker has left in a PinnedRegion, for the GPU to fetch.
struct LentRow {
  /// Null for a row that is in the slot.
  const std::byte* bytes = nullptr;
  std::size_t size_bytes = 0;
  DType stored = DType::uint8;
};

/// A dense array in host memory, on its way into a batch.
struct DenseField {
  std::string name;
  DType dtype = DType::uint8;
  /// With the rows first.
  Shape shape;
  std::span<std::byte> bytes;
  /// Null for memory in the slot.
  std::shared_ptr<Storage> storage = nullptr;
  /// By row, or empty.
  std::span<const LentRow> lent{};
};

/// A variable-length field, still scattered over the slot's arena.
struct RaggedField {
  Field field;
  std::vector<ArenaBlock> rows;
  std::vector<std::int64_t> lengths;
  /// How many dense parts come before it in the batch.
  std::size_t position = 0;
  /// The rows that are in a PinnedRegion, and so have no offset in the arena.
  std::vector<std::size_t> lent_rows{};
};

/// The time that a worker spent on one run, on the steady clock.
struct RunTime {
  std::int32_t worker = 0;
  std::int64_t start_ns = 0;
  std::int64_t busy_ns = 0;
  /// By Phase.
  std::array<std::int64_t, 4> phase_ns{};
};

/// What the workers have left in a slot.
struct SlotContents {
  std::vector<DenseField> dense;
  std::vector<RaggedField> ragged;
  std::vector<std::int64_t> indices;
  std::vector<std::size_t> skipped_rows;
  std::vector<RunTime> times;
  std::int64_t epoch = 0;
  /// StageBatch::rng.
  std::function<Rng(std::size_t row)> stage_rng;
  /// For a batch that brings a stage, which runs in place of the loader's on rows of its own.
  const DeviceStage* own_stage = nullptr;
  std::size_t own_stage_rows = 0;

  std::span<const DeviceStage> stages_or(std::span<const DeviceStage> loaders) const {
    return own_stage != nullptr ? std::span(own_stage, 1) : loaders;
  }
  std::size_t stage_rows() const { return own_stage != nullptr ? own_stage_rows : indices.size(); }
};

/// A row that a device stage has sent back. They are sorted by row, and then by stage.
struct Rejection {
  std::size_t row = 0;
  std::size_t stage = 0;
};

struct RunOffer {
  std::size_t runs = 1;
  /// -1 lets every worker take part.
  int only_worker = -1;
};

/// One batch to be made: the parent's side of what a Job does in the workers. Its functions are
/// called on any of the loader's threads, one at a time but for describe().
class Request {
 public:
  virtual ~Request() = default;

  /// Writes the request into an empty slot.
  virtual RunOffer write(Ring& ring, std::size_t slot) = 0;
  /// Looks at a filled slot. Throws the batch's error, or returns the runs to do again.
  virtual std::vector<std::size_t> review(const SlotMemory& memory) = 0;
  /// Returns the runs to do again for the rows that a device stage has sent back.
  virtual std::vector<std::size_t> reject(const SlotMemory& memory,
                                          std::span<const Rejection> rejections);
  /// After a review that asked for nothing more.
  virtual SlotContents collect(const SlotMemory& memory) = 0;
  /// Names what a worker passed to Run::set_item.
  virtual std::string describe(std::int64_t item) const = 0;
};

}  // namespace pinfeed::detail
