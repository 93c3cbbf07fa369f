#include "opaque/opaque_request.hpp"

#include <fmt/core.h>

#include <cstring>

#include <pinfeed/error.hpp>

namespace pinfeed::detail {
namespace {

std::span<std::byte> find_region(const SlotMemory& memory, const SlotRegion& region) {
  if (region.in_arena) return memory.at(region.offset, region.size_bytes);
  if (region.offset > kOpaqueFixedBytes || region.size_bytes > kOpaqueFixedBytes - region.offset) {
    throw WorkerError(
        "a worker has overwritten the ring's records.\n  To debug it in this process, rerun with "
        "num_workers=0.");
  }
  return memory.fixed.subspan(region.offset, region.size_bytes);
}

template <class T>
std::span<T> find_array(const SlotMemory& memory, const SlotRegion& region) {
  return array_in<T>(find_region(memory, region));
}

std::string_view find_text(const SlotMemory& memory, const SlotRegion& region) {
  const std::span<char> text = find_array<char>(memory, region);
  return {text.data(), text.size()};
}

}  // namespace

RunOffer OpaqueRequest::write(Ring& ring, std::size_t slot) {
  const ArenaBlock block = ring.allocate(slot, order_.size());
  std::memcpy(block.bytes.data(), order_.data(), order_.size());
  OpaqueRecord& record = OpaqueRecord::in(ring.memory(slot).fixed) = {};
  record.order = {block.offset, order_.size(), true};
  return {1, worker_};
}

std::vector<std::size_t> OpaqueRequest::review(const SlotMemory& memory) {
  const std::string_view damage = find_text(memory, OpaqueRecord::in(memory.fixed).damage);
  if (damage.empty()) return {};
  throw SampleError(fmt::format(
      "{}\n  This was found in {}, after the data set had returned the image, so that batch is not "
      "delivered. Without verify=False, defer raises in the data set's own call.",
      damage, describe(kWholeBatch)));
}

std::vector<std::size_t> OpaqueRequest::reject(const SlotMemory& memory,
                                               std::span<const Rejection> rejections) {
  OpaqueRecord& record = OpaqueRecord::in(memory.fixed);
  const auto groups = find_array<OpaqueRecord::Group>(memory, record.groups);
  for (const auto& [row, stage] : rejections) {
    find_array<OpaqueRecord::Row>(memory, groups[stage].rows)[row].needs_repair = true;
  }
  record.is_repair = true;
  return {0};
}

SlotContents OpaqueRequest::collect(const SlotMemory& memory) {
  const OpaqueRecord record = OpaqueRecord::in(memory.fixed);
  message_ = find_text(memory, record.message);

  SlotContents contents;
  for (const SlotRegion& block : find_array<SlotRegion>(memory, record.blocks)) {
    const auto size = static_cast<std::int64_t>(block.size_bytes);
    contents.dense.push_back({"", DType::uint8, {size}, find_region(memory, block)});
  }
  for (const auto& group : find_array<OpaqueRecord::Group>(memory, record.groups)) {
    collect_group(memory, group, contents);
  }
  contents.indices.resize(record.rows);
  contents.times = {record.time};
  return contents;
}

void OpaqueRequest::collect_group(const SlotMemory& memory, const OpaqueRecord::Group& group,
                                  SlotContents& contents) const {
  using Row = OpaqueRecord::Row;
  DeferredStage deferred =
      hooks_.stage_of(contents.own_stages.size(), find_text(memory, group.formats));
  const std::span<Row> rows = find_array<Row>(memory, group.rows);
  contents.own_stages.push_back(std::move(deferred.stage));
  contents.own_stage_rows.push_back(rows.size());
  constexpr std::array kParts{&Row::file, &Row::plan, &Row::pixels};
  for (std::size_t part = 0; part < kParts.size(); ++part) {
    RaggedField& field = contents.ragged.emplace_back();
    field.field = {deferred.inputs[part], DType::uint8, {variable}};
    for (const Row& row : rows) {
      const SlotRegion& region = row.*kParts[part];
      field.rows.push_back({region.offset, memory.at(region.offset, region.size_bytes)});
      field.lengths.push_back(static_cast<std::int64_t>(region.size_bytes));
    }
  }
}

std::string OpaqueRequest::describe(std::int64_t item) const {
  const std::string batch = "batch " + std::to_string(batch_number_);
  return item == kWholeBatch ? batch : "sample " + std::to_string(item) + " (in " + batch + ")";
}

}  // namespace pinfeed::detail
