#include "rows/stream_job.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>

#include "rows/row_writer.hpp"

namespace pinfeed::detail {

namespace {

void refuse_inherited_file() {
  const std::optional<std::string> path = inherited_file_in_use();
  if (!path) return;
  throw Error(fmt::format(
      "the stream reads {}, which was opened before its workers started, so each of them may give "
      "the same rows.\n  Open it in the stream's open(), and read only that part. To let the "
      "workers "
      "share one offset instead, set repeatable to false.",
      printable(*path)));
}

}  // namespace

StreamJob::StreamJob(StreamDataset stream, std::size_t batch_size, int workers)
    : stream_(std::move(stream)),
      layout_(stream_.schema, batch_size),
      open_(static_cast<std::size_t>(std::max(1, workers))) {}

void StreamJob::run(Run& run) {
  RowWriter writer(layout_, run);
  RequestHeader& header = writer.records().header;
  if (header.stream.is_repair) return repair(writer);
  OpenPart& part = open_[static_cast<std::size_t>(run.worker())][header.stream.part];
  std::size_t row = 0;
  try {
    run.set_item(0);
    find_place(part, writer, run);
    for (; row < writer.end_row() && !part.ended; ++row) {
      if (run.is_abandoned()) throw RunAbandoned{};
      run.set_item(static_cast<std::int64_t>(row));
      Sample sample = writer.begin_row(row);
      part.ended = !part.reader->next(sample);
      if (part.ended) break;
      writer.finish_row(row);
      ++part.samples_read;
    }
    if (open_.size() > 1) refuse_inherited_file();
    header.stream.saved_after = writer.write_text(part.reader->save());
  } catch (...) {
    part.reader.reset();
    writer.fail_row(std::min(row, writer.end_row() - 1));
  }
}

void StreamJob::repair(RowWriter& writer) const {
  const SlotRecords& slot = writer.records();
  for (std::size_t row = 0; row < writer.end_row(); ++row) {
    if (slot.states[row] != RowState::wanted) continue;
    try {
      writer.repair_row(row, stream_.device_stages);
    } catch (...) {
      writer.fail_row(row);
      return;
    }
  }
}

void StreamJob::stop(int worker) noexcept { open_[static_cast<std::size_t>(worker)].clear(); }

void StreamJob::find_place(OpenPart& part, RowWriter& writer, Run& run) const {
  const RequestHeader& header = writer.records().header;
  const StreamCursor& cursor = header.stream;
  const bool is_same_pass = part.reader && part.seed == header.seed && part.epoch == header.epoch &&
                            part.part_count == cursor.part_count;
  const bool has_passed = part.samples_read > cursor.samples_before;
  if (!is_same_pass ||
      (stream_.repeatable ? has_passed : part.ended && cursor.samples_before == 0)) {
    part = {nullptr, header.seed, header.epoch, cursor.part_count};
    part.reader = stream_.open({cursor.part, cursor.part_count, header.epoch,
                                epoch_rng(header.seed, header.epoch, Draws::order)});
    if (!part.reader) throw Error("the stream's open() returned no reader");
    if (cursor.saved.size_bytes > 0) {
      const std::span<std::byte> saved = run.at(cursor.saved);
      part.reader->restore({reinterpret_cast<const char*>(saved.data()), saved.size()});
      part.samples_read = cursor.saved_at;
    }
  }
  while (stream_.repeatable && part.samples_read < cursor.samples_before && !part.ended) {
    if (run.is_abandoned()) throw RunAbandoned{};
    Sample sample = writer.begin_dropped_row(cursor.part + part.samples_read * cursor.part_count);
    part.ended = !part.reader->next(sample);
    if (!part.ended) ++part.samples_read;
  }
}

RunOffer StreamRequest::write(Ring& ring, std::size_t slot) {
  const std::size_t rows = job_->layout().batch_size();
  const ArenaBlock saved = ring.allocate(slot, place_.saved.size());
  std::copy_n(reinterpret_cast<const std::byte*>(place_.saved.data()), saved.bytes.size(),
              saved.bytes.data());
  const SlotRecords records = job_->layout().records(ring.memory(slot).fixed);
  const std::uint64_t first_position = place_.part + place_.samples_before * place_.part_count;
  records.header = {.rows = rows,
                    .rows_per_run = rows,
                    .epoch = place_.epoch,
                    .seed = place_.seed,
                    .first_position = first_position,
                    .position_stride = place_.part_count,
                    .original_error = worker_ < 0 ? &original_error_ : nullptr,
                    .stream = {place_.part,
                               place_.part_count,
                               place_.samples_before,
                               place_.saved_at,
                               {saved.offset, saved.bytes.size()},
                               {}}};
  records.runs[0] = {};
  for (std::size_t row = 0; row < rows; ++row) {
    records.states[row] = RowState::wanted;
    records.offloads[row] = job_->stream().offload ? Offload::yes : Offload::no;
    records.rejected_by[row] = 0;
    records.indices[row] = static_cast<std::int64_t>(first_position + row * place_.part_count);
  }
  return {1, worker_};
}

std::vector<std::size_t> StreamRequest::review(const SlotMemory& memory) {
  const SlotRecords slot = job_->layout().records(memory.fixed);
  const auto end = std::find_if(slot.states.begin(), slot.states.end(),
                                [](RowState state) { return state != RowState::done; });
  const auto rows = static_cast<std::size_t>(end - slot.states.begin());
  if (end != slot.states.end() && *end != RowState::wanted) {
    if (original_error_) std::rethrow_exception(original_error_);
    throw SampleError(fmt::format("{}: {}", describe(static_cast<std::int64_t>(rows)),
                                  printable_lines(memory.text_at(slot.errors[rows]))));
  }
  slot.header.rows = rows;
  saved_after_ = memory.text_at(slot.header.stream.saved_after);
  return {};
}

std::vector<std::size_t> StreamRequest::reject(const SlotMemory& memory,
                                               std::span<const Rejection> rejections) {
  const SlotRecords slot = job_->layout().records(memory.fixed);
  for (const auto& [row, stage] : rejections) {
    // If a later stage rejects the row too, it does so again at the next launch.
    if (slot.states[row] == RowState::wanted) continue;
    const DeviceStage& by = job_->stream().device_stages[stage];
    if (!by.repair || stage < slot.rejected_by[row]) {
      throw Error(fmt::format(
          "device stage \"{}\" rejected {}, which cannot be read again.\n  Give the stage a repair "
          "function that mends such a row.",
          printable(by.name), describe(static_cast<std::int64_t>(row))));
    }
    slot.rejected_by[row] = stage + 1;
    slot.offloads[row] = Offload::rejected;
    slot.states[row] = RowState::wanted;
  }
  slot.header.stream.is_repair = true;
  return {0};
}

SlotContents StreamRequest::collect(const SlotMemory& memory) {
  return job_->layout().contents(memory, 1, false);
}

std::string StreamRequest::describe(std::int64_t item) const {
  return fmt::format("sample {} of the stream's part {}",
                     place_.samples_before + static_cast<std::uint64_t>(item), place_.part);
}

}  // namespace pinfeed::detail
