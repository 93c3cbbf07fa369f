#include "rows/indexed_job.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "rows/row_writer.hpp"

namespace pinfeed::detail {
namespace {

std::size_t index_in(const RowWriter& writer, std::size_t row) {
  return static_cast<std::size_t>(writer.records().indices[row]);
}

bool is_wanted(const RowWriter& writer, std::size_t row) {
  return writer.records().states[row] == RowState::wanted;
}

}  // namespace

std::shared_ptr<Sampler> choose_sampler(const LoaderOptions& options) {
  if (options.sampler) return options.sampler;
  return options.shuffle ? shuffled_sampler() : sequential_sampler();
}

IndexedJob::IndexedJob(AnyDataset dataset, SlotLayout layout, std::vector<DeviceStage> stages,
                       const LoaderOptions& options,
                       std::shared_ptr<storage::RangeTable> remote_bytes)
    : dataset_(std::move(dataset)),
      layout_(std::move(layout)),
      stages_(std::move(stages)),
      skips_errors_(options.on_error == OnError::skip),
      has_get_batch_(dataset_.has_get_batch()),
      dataset_size_(dataset_.size()),
      plain_sampler_(options.sampler ? nullptr : choose_sampler(options)),
      workers_(static_cast<std::size_t>(std::max(1, options.num_workers.value_or(0)))),
      remote_bytes_(std::move(remote_bytes)),
      on_wait_(options.on_wait),
      timeout_(options.timeout) {
  if (options.worker_mode == WorkerMode::thread && options.num_workers != 0 &&
      dataset_.has_init_worker()) {
    for (WorkerState& worker : workers_) worker.own_copy = dataset_;
  }
}

void IndexedJob::start(int worker) {
  auto& own_copy = workers_[static_cast<std::size_t>(worker)].own_copy;
  (own_copy ? *own_copy : dataset_).init_worker({worker, static_cast<int>(workers_.size())});
}

void IndexedJob::run(Run& run) {
  if (remote_bytes_) {
    load_remote(run);
  } else {
    load(run);
  }
}

void IndexedJob::load_remote(Run& run) {
  const RequestHeader& header = layout_.records(run.fixed()).header;
  const auto start = std::chrono::steady_clock::now();
  std::exception_ptr interruption;
  const auto check = [&] {
    if (run.is_abandoned()) throw RunAbandoned();
    // On the calling thread, nobody else can notice Ctrl-C or the time-out.
    if (header.original_error == nullptr) return;
    try {
      if (on_wait_ && !interruption) on_wait_();
      if (timeout_.count() > 0 && std::chrono::steady_clock::now() - start > timeout_) {
        throw WorkerError(
            fmt::format("timed out after {} s without a batch: it waits for the network.\n  Check "
                        "the server, or raise timeout.",
                        timeout_.count()));
      }
    } catch (...) {
      interruption = std::current_exception();
    }
    if (interruption) throw RemoteError("the read was interrupted.");
  };
  const auto [first, end] = header.range_ids;
  const std::uint64_t likely =
      first + (end - first) * run.number() * header.rows_per_run / header.rows;
  const storage::ReadScope scope(check, *remote_bytes_, header.range_ids, likely);
  load(run);
  if (interruption) *header.original_error = interruption;
}

void IndexedJob::load(Run& run) {
  WorkerState& worker = workers_[static_cast<std::size_t>(run.worker())];
  const AnyDataset& dataset = worker.own_copy ? *worker.own_copy : dataset_;
  RowWriter writer(layout_, run);
  const std::size_t rows = writer.end_row() - writer.first_row();
  if (looks_up_indices()) look_up_indices(worker, writer);
  repair(writer);

  if (worker.reads_are_slow && rows > 1) {
    for (std::size_t row = writer.first_row(); row < writer.end_row(); ++row) {
      run.set_item(static_cast<std::int64_t>(row));
      if (is_wanted(writer, row)) dataset.will_need(index_in(writer, row));
    }
  }
  // After a crash or an error, one row at a time shows which sample is to blame.
  if (!has_get_batch_ || writer.follows_a_death() || !load_together(dataset, writer, run)) {
    load_singly(dataset, writer, run);
  }
  // Reading ahead hides all waits but the first, so that one keeps it on.
  const auto slow_reads = static_cast<std::int64_t>(worker.reads_are_slow ? (rows + 3) / 4 : rows);
  worker.reads_are_slow = writer.nanoseconds_in(Phase::read) > kSlowReadNs * slow_reads;
}

void IndexedJob::look_up_indices(WorkerState& worker, const RowWriter& writer) const {
  const RequestHeader& header = writer.records().header;
  // A run that is done again has its indices, and some may be substitutes by now.
  bool& is_done = writer.records().runs[writer.first_row() / header.rows_per_run].has_indices;
  if (is_done) return;
  if (!worker.order || worker.order->epoch() != header.epoch ||
      worker.order->seed() != header.seed) {
    worker.order.emplace(*plain_sampler_, dataset_size_, header.seed, header.epoch, 1);
  }
  worker.order->look_up(
      header.first_position + writer.first_row() * header.position_stride, header.position_stride,
      writer.records().indices.subspan(writer.first_row(), writer.end_row() - writer.first_row()));
  std::atomic_signal_fence(std::memory_order_release);
  is_done = true;
}

/// A row that cannot be repaired is loaded again, so that the data set meets the damage itself. So
/// is one whose repair a death has cut short.
void IndexedJob::repair(RowWriter& writer) const {
  const SlotRecords& slot = writer.records();
  for (std::size_t row = writer.first_row(); row < writer.end_row(); ++row) {
    if (!is_wanted(writer, row) || slot.rejected_by[row] == 0) continue;
    try {
      if (!writer.follows_a_death()) writer.repair_row(row, stages_);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it is still wanted
    }
    if (is_wanted(writer, row)) slot.rejected_by[row] = 0;
  }
}

bool IndexedJob::load_together(const AnyDataset& dataset, RowWriter& writer, Run& run) const {
  std::vector<std::size_t> rows;
  std::vector<std::size_t> indices;
  std::vector<Sample> samples;
  rows.reserve(writer.end_row() - writer.first_row());
  indices.reserve(rows.capacity());
  samples.reserve(rows.capacity());
  for (std::size_t row = writer.first_row(); row < writer.end_row(); ++row) {
    if (!is_wanted(writer, row)) continue;
    rows.push_back(row);
    indices.push_back(index_in(writer, row));
    samples.push_back(writer.begin_row(row));
  }
  if (rows.size() < 2) return false;
  try {
    run.set_item(static_cast<std::int64_t>(rows.front()));
    dataset.get_batch(indices, samples);
  } catch (const RunAbandoned&) {
    throw;
  } catch (...) {
    return false;
  }
  for (const std::size_t row : rows) writer.finish_row(row);
  return true;
}

void IndexedJob::load_singly(const AnyDataset& dataset, RowWriter& writer, Run& run) const {
  for (std::size_t row = writer.first_row(); row < writer.end_row(); ++row) {
    if (!is_wanted(writer, row)) continue;
    if (run.is_abandoned()) return;
    run.set_item(static_cast<std::int64_t>(row));
    try {
      Sample sample = writer.begin_row(row);
      const std::size_t index = index_in(writer, row);
      if (has_get_batch_) {
        dataset.get_batch({&index, 1}, {&sample, 1});
      } else {
        dataset.get(index, sample);
      }
      writer.finish_row(row);
    } catch (...) {
      if (writer.fail_row(row) != RowState::failed || !skips_errors_) return;
    }
  }
}

}  // namespace pinfeed::detail
