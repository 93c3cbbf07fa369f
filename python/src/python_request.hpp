#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <pinfeed/detail/job.hpp>

#include "engine/request.hpp"

// One batch of a Python data set in a slot of the ring. The parent writes an order; the worker
// answers with blocks of bytes and a message that tells how they make a batch. Only Python reads
// the order and the message.

namespace pinfeed::python {

/// Small blocks go into the slot's fixed part, so that they never make the arena grow.
inline constexpr std::size_t kFixedBytes = std::size_t{256} << 10;
/// The item of a worker that is busy with no sample in particular, or with one that has no number.
inline constexpr std::int64_t kWholeBatch = INT64_MAX;

struct SlotRegion {
  std::uint64_t offset = 0;
  std::uint64_t size_bytes = 0;
  bool in_arena = false;
};

/// At the start of the fixed part.
struct RequestRecord {
  SlotRegion order;
  SlotRegion message;
  /// An array of SlotRegion.
  SlotRegion blocks;
  /// See image_groups.hpp.
  SlotRegion image_groups;
  /// Why an image could not be repaired.
  SlotRegion damage;
  std::uint64_t rows = 0;
  /// What the answer takes of the fixed part, this record included.
  std::uint64_t fixed_used_bytes = 0;
  /// The batch is made, but the kernels have rejected some of its images.
  bool is_repair = false;
  detail::RunTime time;
};

/// Throws WorkerError if it is not in the slot.
std::span<std::byte> find_region(const detail::SlotMemory& memory, const SlotRegion& region);

template <class T>
std::span<T> array_in(std::span<std::byte> bytes) {
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

inline std::string_view text_in(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// The parent's side. Its batch has one uint8 field for each block, and then the deferred images.
class PythonRequest final : public detail::Request {
 public:
  /// `worker` is -1 for whichever is free.
  PythonRequest(std::string order, std::uint64_t batch_number, int worker)
      : order_(std::move(order)), batch_number_(batch_number), worker_(worker) {}

  /// Once delivered.
  std::string& message() noexcept { return message_; }

  detail::RunOffer write(detail::Ring& ring, std::size_t slot) override;
  std::vector<std::size_t> review(const detail::SlotMemory& memory) override;
  std::vector<std::size_t> reject(const detail::SlotMemory& memory,
                                  std::span<const detail::Rejection> rejections) override;
  detail::SlotContents collect(const detail::SlotMemory& memory) override;
  std::string describe(std::int64_t item) const override;

 private:
  std::string order_;
  std::uint64_t batch_number_;
  int worker_;
  std::string message_;
};

/// The worker's side.
class RequestAnswer {
 public:
  explicit RequestAnswer(detail::Run& run);

  detail::Run& run() const noexcept { return run_; }
  RequestRecord& record() const noexcept { return record_; }
  std::span<const std::byte> order() const;
  /// Blocks are numbered from 0. Throws RunAbandoned.
  std::span<std::byte> add_block(std::size_t size_bytes);
  void finish(std::span<const std::byte> message, std::size_t rows);
  /// The whole of a run whose record is_repair.
  void repair();

  /// Throws RunAbandoned.
  SlotRegion store(std::span<const std::byte> bytes);
  std::span<std::byte> at(const SlotRegion& region) const;

 private:
  SlotRegion take(std::size_t size_bytes, std::size_t fixed_limit_bytes);
  void note_time();

  detail::Run& run_;
  RequestRecord& record_;
  std::int64_t start_ns_;
  std::size_t fixed_used_bytes_;
  std::vector<SlotRegion> blocks_;
};

}  // namespace pinfeed::python
