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

}  // namespace

OpaqueAnswer::OpaqueAnswer(Run& run)
    : run_(run),
      record_(OpaqueRecord::in(run.fixed())),
      is_retry_(std::exchange(record_.is_entered, true)),
      start_ns_(now_ns()),
      fixed_used_bytes_(record_.is_repair ? record_.fixed_used_bytes : sizeof(OpaqueRecord)) {
  // A worker that died may have left its own.
  if (!record_.is_repair) record_.files = record_.table = {};
  run.set_item(kWholeBatch);
}

bool OpaqueAnswer::repairs(const TableStage& stage) {
  if (!record_.is_repair) return false;
  try {
    // The old one stays until then, since this worker may die.
    SlotRef table;
    stage.repair(run_.at(record_.files), run_.at(record_.table),
                 array_in<bool>(run_.at(record_.rejected)),
                 [&](std::size_t size_bytes) { return run_.at(table = take(size_bytes, 0)); });
    record_.table = table;
  } catch (const SampleError& error) {
    record_.damage = store(std::as_bytes(std::span(std::string_view(error.what()))));
  }
  note_time();
  return true;
}

std::span<const std::byte> OpaqueAnswer::task() const { return run_.at(record_.task); }

std::span<std::byte> OpaqueAnswer::add_block(std::size_t size_bytes) {
  return run_.at(blocks_.emplace_back(take(size_bytes, kOpaqueFixedBytes - kMessageRoomBytes)));
}

std::span<std::byte> OpaqueAnswer::add_files(std::size_t size_bytes) {
  if (size_bytes > record_.files.size_bytes) record_.files = take(size_bytes, 0);
  return run_.at(record_.files);
}

std::span<std::byte> OpaqueAnswer::add_table(std::size_t size_bytes, std::size_t rows) {
  // A stage does not run without rows.
  record_.rejected = store(std::vector<std::byte>(std::max<std::size_t>(rows, 1)));
  return run_.at(record_.table = take(size_bytes, 0));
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

SlotRef OpaqueAnswer::take(std::size_t size_bytes, std::size_t fixed_limit_bytes) {
  size_bytes_ += size_bytes;
  const std::size_t offset = Ring::aligned(fixed_used_bytes_);
  if (offset + size_bytes > fixed_limit_bytes) {
    return {run_.allocate(size_bytes, 1).offset, size_bytes};
  }
  fixed_used_bytes_ = offset + size_bytes;
  return {offset, size_bytes, true};
}

SlotRef OpaqueAnswer::store(std::span<const std::byte> bytes) {
  const SlotRef ref = take(bytes.size(), kOpaqueFixedBytes);
  std::copy(bytes.begin(), bytes.end(), run_.at(ref).begin());
  return ref;
}

}  // namespace pinfeed::detail
