#include "table/image_stage.hpp"

#include <fmt/core.h>

#include <memory>
#include <optional>
#include <utility>

#include <pinfeed/detail/gpu.hpp>
#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/owner_process.hpp>
#include <pinfeed/detail/shared_run.hpp>

#include "decode/jpeg/sync_point_memory.hpp"
#include "render/gpu/run.hpp"
#include "table/collector.hpp"
#include "table/repair.hpp"
#include "table/varying_outputs.hpp"

namespace pinfeed::vision::detail::gpu {
namespace {

std::string spell_out(const ViewFormat& view) {
  return fmt::format("{}: {} x {} x {} {} {}, mean {} {} {}, std {} {} {}{}", view.field,
                     view.width, view.height, view.channels, name_of(view.dtype),
                     view.channels_last ? "nhwc" : "nchw", view.mean[0], view.mean[1], view.mean[2],
                     view.std[0], view.std[1], view.std[2],
                     view.varies() ? fmt::format(", {} to multiples of {} with {}",
                                                 view.collate == Collate::pad ? "padded" : "listed",
                                                 view.size_divisible, view.fill)
                                   : "");
}

using pinfeed::detail::SharedRun;
using Batches = std::span<StageBatch* const>;

/// Another core has written the table, and planning would wait for its lines one after the other.
/// GCC would drop a call of this, as one without effect.
[[gnu::always_inline]] inline void prefetch_table(std::span<const std::byte> table) {
  constexpr std::size_t kLineBytes = 64;
  constexpr std::size_t kMostBytes = 1024;
  for (std::size_t at = 0; at < std::min(table.size(), kMostBytes); at += kLineBytes)
    __builtin_prefetch(&table[at], 0, 2);
}

LaunchPlan& thread_plan() {
  thread_local LaunchPlan plan;
  return plan;
}

/// One run of a stage: it collects the tables of some batches, and then launches their kernels.
class Launch {
 public:
  explicit Launch(const TableFields& fields) : fields_(fields) { plan_.restart(); }

  /// `staged` has all but the blocks and the rejection.
  void add(StageBatch& batch, std::size_t row, const StagedRow& block, StagedTable staged,
           std::span<std::byte* const> tensors) {
    const ImageTable table = ImageTable::in(block.host);
    staged.host = block.host;
    staged.table = block.device;
    if (table.has_files()) {
      staged.files = batch.row(fields_.files, row).device;
      staged.rejection = batch.rejections() + row;
    }
    DecodeCounts counts;
    for (const Source& source : table.sources) {
      const Route route = source.decoder.route;
      if (route != Route::uncounted && !source.is_mask)
        ++(counts.*pinfeed::detail::kDecodeCounts.at(static_cast<std::size_t>(route)).second);
    }
    batch.count_decoded(counts);
    collector_.add(staged, tensors);
  }

  /// `batch` is any of them.
  void run(StageBatch& batch, SyncPointTable sync_points) {
    const void* work = batch.upload(plan_.finish());
    const auto rounds = plan_.rounds(work, batch.scratch(plan_.scratch_bytes()), sync_points);
    pinfeed::detail::Driver& driver = pinfeed::detail::gpu(batch.device())->driver();
    const bool is_simulated = run_on_simulated_gpu != nullptr && driver.is_simulated();
    if (is_simulated) driver.synchronize(batch.stream());
    for (const KernelRound& round : rounds)
      is_simulated ? run_on_simulated_gpu(round) : run_on_gpu(round, batch.stream());
  }

 private:
  const TableFields& fields_;
  LaunchPlan& plan_ = thread_plan();
  Collector collector_{plan_};
};

void check_row(const StagedRow& block, std::size_t row, std::span<const ViewFormat> views) {
  if (block.host.empty()) {
    pinfeed::detail::fail(
        "row {} of the batch has no image for \"{}\". A data set that wraps an image data set "
        "must call its get() for every sample.",
        row, views.front().field);
  }
  const auto placements = ImageTable::in(block.host).placements;
  const auto fits = [&](const Placement& place) {
    const ViewFormat& view = views[place.tensor];
    return size_of_rect(place.part) == Size(view.height, view.width) &&
           place.channels == view.channels &&
           std::cmp_equal(place.element_bytes, size_of(view.dtype));
  };
  if (placements.size() == views.size() && std::ranges::all_of(placements, fits)) return;
  pinfeed::detail::fail(
      "row {} of the batch was loaded by a pipeline whose views do not fit the field ({}). Load it "
      "with the pipeline that the schema came from.",
      row, spell_out(views.front()));
}

void add_rows(Launch& launch, StageBatch& batch, std::span<const ViewFormat> views,
              const TableFields& fields, SyncPointTable sync_points) {
  std::optional<VaryingOutputs> varying;
  std::vector<std::byte*> tensors;
  if (any_varies(views)) {
    varying.emplace(batch, views, fields.table);
  } else {
    for (const ViewFormat& view : views)
      tensors.push_back(static_cast<std::byte*>(batch.output(view.field).raw_data()));
  }
  const std::byte* indices =
      sync_points.slots != nullptr ? batch.host_input("index").data() : nullptr;
  for (std::size_t row = 0; row < batch.size(); ++row) {
    if (row + 1 < batch.size()) prefetch_table(batch.row(fields.table, row + 1).host);
    const StagedRow block = batch.row(fields.table, row);
    StagedTable staged;
    if (indices != nullptr)
      staged.sample_index = load<std::uint64_t>(indices + row * sizeof(std::int64_t));
    if (varying) {
      const VaryingOutputs::Row& moved = varying->row(row);
      staged.placements = moved.placements;
      launch.add(batch, row, block, staged, moved.tensors);
      continue;
    }
    check_row(block, row, views);
    launch.add(batch, row, block, staged, tensors);
    const auto sizes = ImageTable::in(block.host).tensor_sizes;
    for (std::size_t view = 0; view < views.size(); ++view) tensors[view] += sizes[view];
  }
}

void add_whole_batch(Launch& launch, StageBatch& batch, const TableFields& fields) {
  const StagedRow block = batch.row(fields.table, 0);
  std::vector<std::byte*> tensors;
  for (const std::uint64_t size_bytes : ImageTable::in(block.host).tensor_sizes) {
    const Tensor tensor = batch.add_output(std::to_string(tensors.size()), DType::uint8,
                                           {static_cast<std::int64_t>(size_bytes)});
    tensors.push_back(static_cast<std::byte*>(tensor.raw_data()));
  }
  // That holds the batch back until it is whole, so any of the program's streams may read it.
  batch.rejections();
  launch.add(batch, 0, block, {.host = {}, .flags_each_source = true}, tensors);
}

DeviceStage stage_named(std::string name, const TableFields& fields) {
  return {.name = std::move(name), .consumes = {fields.files, fields.table}};
}

}  // namespace

DeviceStage image_stage(std::span<const ViewFormat> views, std::size_t sync_points_bytes) {
  const TableFields fields(views.front().field);
  DeviceStage stage = stage_named("images", fields);
  for (const ViewFormat& view : views) {
    check_placement({.part = {0, 0, view.width, view.height}});
    stage.name += " (" + spell_out(view) + (view.by_reciprocal ? ", as v2)" : ")");
    stage.outputs.push_back(view.as_field());
  }
  const auto memory = pinfeed::detail::make_process_owned<SyncPointMemory>(sync_points_bytes);
  stage.run =
      SharedRun{[views = std::vector(views.begin(), views.end()), fields, memory](Batches batches) {
        const SyncPointTable sync_points = memory->on_gpu(*batches.front());
        Launch launch(fields);
        for (StageBatch* batch : batches) add_rows(launch, *batch, views, fields, sync_points);
        launch.run(*batches.front(), sync_points);
      }};
  if (any_varies(views)) {
    stage.run_on_cpu = [views = std::vector(views.begin(), views.end()),
                        fields](StageBatch& batch) {
      VaryingOutputs(batch, views, fields.table).place_on_cpu();
    };
  }
  stage.repair = [fields](Sample& sample) {
    sample.begin(Phase::decode);
    repair_table(sample.bytes(fields.files), sample.bytes(fields.table), {},
                 [&](std::size_t size_bytes) { return sample.bytes(fields.table, size_bytes); });
  };
  return stage;
}

DeviceStage whole_batch_stage() {
  const TableFields fields("batch");
  DeviceStage stage = stage_named("images", fields);
  stage.run = SharedRun{[fields](Batches batches) {
    Launch launch(fields);
    for (StageBatch* batch : batches) add_whole_batch(launch, *batch, fields);
    launch.run(*batches.front(), {});
  }};
  return stage;
}

}  // namespace pinfeed::vision::detail::gpu
