#include "opaque/opaque_request.hpp"

#include <fmt/core.h>

#include <cstring>

#include <pinfeed/error.hpp>

namespace pinfeed::detail {

RunOffer OpaqueRequest::write(Ring& ring, std::size_t slot) {
  const ArenaBlock block = ring.allocate(slot, task_.size());
  std::memcpy(block.bytes.data(), task_.data(), task_.size());
  OpaqueRecord& record = OpaqueRecord::in(ring.memory(slot).fixed) = {};
  record.task = {block.offset, task_.size()};
  return {1, worker_};
}

std::vector<std::size_t> OpaqueRequest::review(const SlotMemory& memory) {
  const std::string_view damage = memory.text_at(OpaqueRecord::in(memory.fixed).damage);
  if (damage.empty()) return {};
  throw SampleError(fmt::format(
      "{}\n  This was found in {}, after the data set had returned the image, so that batch is not "
      "delivered. List such files with pinfeed check, or leave out verify=False so that your data "
      "set can catch the error.",
      damage, describe(kWholeBatch)));
}

std::vector<std::size_t> OpaqueRequest::reject(const SlotMemory& memory,
                                               std::span<const Rejection> rejections) {
  OpaqueRecord& record = OpaqueRecord::in(memory.fixed);
  const auto rejected = array_in<bool>(memory.at(record.rejected));
  for (const Rejection& rejection : rejections) rejected[rejection.row] = true;
  record.is_repair = true;
  return {0};
}

SlotContents OpaqueRequest::collect(const SlotMemory& memory) {
  const OpaqueRecord record = OpaqueRecord::in(memory.fixed);
  message_ = memory.text_at(record.message);

  SlotContents contents;
  for (const SlotRef& block : array_in<SlotRef>(memory.at(record.blocks))) {
    const auto size = static_cast<std::int64_t>(block.size_bytes);
    contents.dense.push_back({"", DType::uint8, {size}, memory.at(block)});
  }
  if (record.table.size_bytes > 0) {
    contents.own_stage = &stage_.stage;
    contents.own_stage_rows = record.rejected.size_bytes;
    for (const SlotRef& ref : {record.files, record.table}) {
      contents.ragged.push_back(
          {{stage_.stage.consumes[contents.ragged.size()], DType::uint8, {variable}},
           {{ref.offset, memory.at(ref)}},
           {static_cast<std::int64_t>(ref.size_bytes)}});
    }
  }
  contents.indices.resize(record.rows);
  contents.times = {record.time};
  return contents;
}

std::string OpaqueRequest::describe(std::int64_t item) const {
  const std::string batch = "batch " + std::to_string(batch_number_);
  return item == kWholeBatch ? batch : "sample " + std::to_string(item) + " (in " + batch + ")";
}

}  // namespace pinfeed::detail
