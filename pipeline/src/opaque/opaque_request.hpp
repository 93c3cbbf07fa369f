#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <pinfeed/detail/opaque_batch.hpp>

#include "engine/request.hpp"

namespace pinfeed::detail {

/// Small blocks go into the slot's fixed part, so that they never make the arena grow.
inline constexpr std::size_t kOpaqueFixedBytes = std::size_t{256} << 10;

/// At the start of the fixed part.
struct OpaqueRecord {
  static OpaqueRecord& in(std::span<std::byte> fixed) {
    return *reinterpret_cast<OpaqueRecord*>(fixed.data());
  }

  SlotRef task;
  SlotRef message;
  /// An array of SlotRef.
  SlotRef blocks;
  /// These two are in the arena.
  SlotRef files;
  SlotRef table;
  /// A bool for each of the table's rows.
  SlotRef rejected;
  /// Why a row could not be repaired.
  SlotRef damage;
  std::uint64_t rows = 0;
  /// What the answer takes of the fixed part, this record included.
  std::uint64_t fixed_used_bytes = 0;
  /// Set by the first worker that claims it.
  bool is_entered = false;
  /// The batch is made, but its stages have rejected some rows.
  bool is_repair = false;
  RunTime time;
};

template <class T>
std::span<T> array_in(std::span<std::byte> bytes) {
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

/// The parent's side of an opaque batch.
class OpaqueRequest final : public Request {
 public:
  OpaqueRequest(std::string task, std::uint64_t batch_number, int worker, const TableStage& stage)
      : task_(std::move(task)), batch_number_(batch_number), worker_(worker), stage_(stage) {}

  /// Once delivered.
  std::string& message() noexcept { return message_; }

  RunOffer write(Ring& ring, std::size_t slot) override;
  std::vector<std::size_t> review(const SlotMemory& memory) override;
  std::vector<std::size_t> reject(const SlotMemory& memory,
                                  std::span<const Rejection> rejections) override;
  SlotContents collect(const SlotMemory& memory) override;
  std::string describe(std::int64_t item) const override;

 private:
  std::string task_;
  std::uint64_t batch_number_;
  int worker_;
  const TableStage& stage_;
  std::string message_;
};

}  // namespace pinfeed::detail
