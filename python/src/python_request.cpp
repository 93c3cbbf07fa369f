#include "python_request.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include <pinfeed/error.hpp>

#include "engine/recorder.hpp"
#include "image_groups.hpp"

namespace pinfeed::python {
namespace {

/// What blocks leave of the fixed part, for the message.
constexpr std::size_t kMessageRoomBytes = std::size_t{64} << 10;

RequestRecord& record_in(std::span<std::byte> fixed) {
  return *reinterpret_cast<RequestRecord*>(fixed.data());
}

}  // namespace

std::span<std::byte> find_region(const detail::SlotMemory& memory, const SlotRegion& region) {
  if (region.in_arena) return memory.at(region.offset, region.size_bytes);
  if (region.offset > kFixedBytes || region.size_bytes > kFixedBytes - region.offset) {
    throw WorkerError(
        "a worker has overwritten the ring's records.\n  To debug it in this process, rerun with "
        "num_workers=0.");
  }
  return memory.fixed.subspan(region.offset, region.size_bytes);
}

detail::RunOffer PythonRequest::write(detail::Ring& ring, std::size_t slot) {
  const detail::ArenaBlock block = ring.allocate(slot, order_.size());
  std::memcpy(block.bytes.data(), order_.data(), order_.size());
  RequestRecord& record = record_in(ring.memory(slot).fixed) = {};
  record.order = {block.offset, order_.size(), true};
  return {1, worker_};
}

std::vector<std::size_t> PythonRequest::review(const detail::SlotMemory& memory) {
  const std::string_view damage = text_in(find_region(memory, record_in(memory.fixed).damage));
  if (damage.empty()) return {};
  throw SampleError(fmt::format(
      "{}\n  This was found in {}, after the data set had returned the image. With "
      "defer(transform, verify=True) the call itself raises, so that the data set can skip it.",
      damage, describe(kWholeBatch)));
}

std::vector<std::size_t> PythonRequest::reject(const detail::SlotMemory& memory,
                                               std::span<const detail::Rejection> rejections) {
  RequestRecord& record = record_in(memory.fixed);
  reject_images(memory, record.image_groups, rejections);
  record.is_repair = true;
  return {0};
}

detail::SlotContents PythonRequest::collect(const detail::SlotMemory& memory) {
  const RequestRecord record = record_in(memory.fixed);
  message_ = text_in(find_region(memory, record.message));

  detail::SlotContents contents;
  for (const SlotRegion& block : array_in<SlotRegion>(find_region(memory, record.blocks))) {
    const auto size = static_cast<std::int64_t>(block.size_bytes);
    contents.dense.push_back({"", DType::uint8, {size}, find_region(memory, block)});
  }
  collect_images(memory, record.image_groups, contents);
  contents.indices.resize(record.rows);
  contents.times = {record.time};
  return contents;
}

std::string PythonRequest::describe(std::int64_t item) const {
  const std::string batch = "batch " + std::to_string(batch_number_);
  return item == kWholeBatch ? batch : "sample " + std::to_string(item) + " (in " + batch + ")";
}

RequestAnswer::RequestAnswer(detail::Run& run)
    : run_(run),
      record_(record_in(run.fixed())),
      start_ns_(detail::now_ns()),
      fixed_used_bytes_(record_.is_repair ? record_.fixed_used_bytes : sizeof(RequestRecord)) {
  // A worker that died may have left its own.
  if (!record_.is_repair) record_.image_groups = {};
  run.set_item(kWholeBatch);
}

std::span<const std::byte> RequestAnswer::order() const { return at(record_.order); }

std::span<std::byte> RequestAnswer::add_block(std::size_t size_bytes) {
  return at(blocks_.emplace_back(take(size_bytes, kFixedBytes - kMessageRoomBytes)));
}

void RequestAnswer::finish(std::span<const std::byte> message, std::size_t rows) {
  record_.blocks = store(std::as_bytes(std::span(blocks_)));
  record_.message = store(message);
  record_.rows = rows;
  record_.fixed_used_bytes = fixed_used_bytes_;
  note_time();
}

void RequestAnswer::repair() {
  try {
    repair_images(*this);
  } catch (const SampleError& error) {
    record_.damage = store(std::as_bytes(std::span(std::string_view(error.what()))));
  }
  note_time();
}

void RequestAnswer::note_time() {
  record_.time = {run_.worker(), start_ns_, detail::now_ns() - start_ns_, {}};
}

SlotRegion RequestAnswer::take(std::size_t size_bytes, std::size_t fixed_limit_bytes) {
  const std::size_t offset = detail::Ring::aligned(fixed_used_bytes_);
  if (offset + size_bytes > fixed_limit_bytes) {
    return {run_.allocate(size_bytes, 1).offset, size_bytes, true};
  }
  fixed_used_bytes_ = offset + size_bytes;
  return {offset, size_bytes, false};
}

SlotRegion RequestAnswer::store(std::span<const std::byte> bytes) {
  const SlotRegion region = take(bytes.size(), kFixedBytes);
  std::copy(bytes.begin(), bytes.end(), at(region).begin());
  return region;
}

std::span<std::byte> RequestAnswer::at(const SlotRegion& region) const {
  if (region.size_bytes == 0) return {};
  return region.in_arena ? run_.at(region.offset, region.size_bytes)
                         : run_.fixed().subspan(region.offset, region.size_bytes);
}

}  // namespace pinfeed::python
