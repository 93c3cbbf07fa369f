#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <pinfeed/detail/opaque_batch.hpp>
#include <pinfeed/detail/slot_files.hpp>

namespace pinfeed::vision::detail {

class TableWriter;

/// The image table of one opaque batch: the tensors that its worker leaves to the GPU.
class BatchTable {
 public:
  BatchTable();
  ~BatchTable();

  /// Returns its number. Every byte must be placed.
  std::uint32_t add_tensor(std::size_t size_bytes);
  void place_bytes(std::span<const std::byte> bytes, std::uint32_t tensor,
                   std::size_t offset_bytes);
  TableWriter& writer() noexcept { return *writer_; }

  // Call one of these, once. They throw SampleError.

  /// The tensors follow the answer's blocks. Throws RunAbandoned.
  void store(pinfeed::detail::OpaqueAnswer& answer, SlotFiles& files);
  void render(std::span<std::byte* const> tensors);

 private:
  std::unique_ptr<TableWriter> writer_;
};

/// What an OpaqueLoader does with those tables.
const pinfeed::detail::TableStage& batch_table_stage();

}  // namespace pinfeed::vision::detail
