#include <algorithm>
#include <utility>

#include <pinfeed/detail/opaque_batch.hpp>
#include <pinfeed/error.hpp>

#include "engine/recorder.hpp"
#include "opaque/opaque_request.hpp"

namespace pinfeed::detail {
namespace {

/// What blocks leave of the fixed part, for the message.
constexpr std::size_t kMessageRoomBytes = std::size_t{64} << 10;

/// One block for each row, so that the ring can tell from the first few what the batch will take.
OpaqueRecord::Row store_row(const DeferredRow& row, std::size_t row_count, Run& run) {
  std::size_t size_bytes = 0;
  for (const auto& part : {row.file, row.plan, row.pixels, row.name})
    size_bytes += Ring::aligned(part.size());
  const ArenaBlock block = run.allocate(size_bytes, row_count);
  std::size_t used_bytes = 0;
  const auto put = [&](std::span<const std::byte> part) {
    const std::size_t at = std::exchange(used_bytes, used_bytes + Ring::aligned(part.size()));
    std::ranges::copy(part, block.bytes.data() + at);
    return SlotRegion{block.offset + at, part.size(), true};
  };
  return {put(row.file), put(row.plan), put(row.pixels), put(row.name)};
}

}  // namespace

OpaqueAnswer::OpaqueAnswer(Run& run)
    : run_(run),
      record_(OpaqueRecord::in(run.fixed())),
      is_retry_(std::exchange(record_.is_entered, true)),
      start_ns_(now_ns()),
      fixed_used_bytes_(record_.is_repair ? record_.fixed_used_bytes : sizeof(OpaqueRecord)) {
  // A worker that died may have left its own.
  if (!record_.is_repair) record_.groups = {};
  run.set_item(kWholeBatch);
}

bool OpaqueAnswer::repairs(const DeferredHooks& hooks) {
  if (!record_.is_repair) return false;
  try {
    for (const auto& group : array_in<OpaqueRecord::Group>(at(record_.groups))) {
      const auto rows = array_in<OpaqueRecord::Row>(at(group.rows));
      for (std::size_t number = 0; number < rows.size(); ++number) {
        OpaqueRecord::Row& row = rows[number];
        if (!row.needs_repair) continue;
        const auto room = [&](std::size_t size_bytes) {
          return at(row.pixels = take(size_bytes, 0));
        };
        hooks.repair({at(row.file), at(row.plan), {}, at(row.name)}, number, at(row.plan), room);
        row.needs_repair = false;
      }
    }
  } catch (const SampleError& error) {
    record_.damage = store(std::as_bytes(std::span(std::string_view(error.what()))));
  }
  note_time();
  return true;
}

std::span<const std::byte> OpaqueAnswer::order() const { return at(record_.order); }

std::span<std::byte> OpaqueAnswer::add_block(std::size_t size_bytes) {
  return at(blocks_.emplace_back(take(size_bytes, kOpaqueFixedBytes - kMessageRoomBytes)));
}

void OpaqueAnswer::defer(std::span<const DeferredGroup> groups) {
  std::size_t row_count = 0;
  for (const DeferredGroup& group : groups) row_count += group.rows.size();
  std::vector<OpaqueRecord::Group> table;
  std::vector<OpaqueRecord::Row> rows;
  for (const DeferredGroup& group : groups) {
    rows.clear();
    for (const DeferredRow& row : group.rows) {
      rows.push_back(store_row(row, row_count, run_));
      size_bytes_ += row.file.size() + row.pixels.size();
    }
    table.push_back({store(group.formats), store(std::as_bytes(std::span(rows)))});
  }
  record_.groups = store(std::as_bytes(std::span(table)));
}

void OpaqueAnswer::finish(std::span<const std::byte> message, std::size_t rows) {
  record_.blocks = store(std::as_bytes(std::span(blocks_)));
  record_.message = store(message);
  record_.rows = rows;
  record_.fixed_used_bytes = fixed_used_bytes_;
  note_time();
}

void OpaqueAnswer::note_time() {
  record_.time = {run_.worker(), start_ns_, now_ns() - start_ns_, {}};
}

SlotRegion OpaqueAnswer::take(std::size_t size_bytes, std::size_t fixed_limit_bytes) {
  size_bytes_ += size_bytes;
  const std::size_t offset = Ring::aligned(fixed_used_bytes_);
  if (offset + size_bytes > fixed_limit_bytes) {
    return {run_.allocate(size_bytes, 1).offset, size_bytes, true};
  }
  fixed_used_bytes_ = offset + size_bytes;
  return {offset, size_bytes, false};
}

SlotRegion OpaqueAnswer::store(std::span<const std::byte> bytes) {
  const SlotRegion region = take(bytes.size(), kOpaqueFixedBytes);
  std::copy(bytes.begin(), bytes.end(), at(region).begin());
  return region;
}

std::span<std::byte> OpaqueAnswer::at(const SlotRegion& region) const {
  if (region.size_bytes == 0) return {};
  return region.in_arena ? run_.at(region.offset, region.size_bytes)
                         : run_.fixed().subspan(region.offset, region.size_bytes);
}

}  // namespace pinfeed::detail
