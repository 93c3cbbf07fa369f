#include "table/image_stage.hpp"

#include <fmt/core.h>

#include <memory>
#include <optional>

#include <pinfeed/detail/gpu.hpp>
#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/owner_process.hpp>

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

/// One run of a stage: it collects tables, and then launches their kernels.
class Launch {
 public:
  Launch(StageBatch& batch, const TableFields& fields) : batch_(batch), fields_(fields) {}

  /// `staged` has all but the blocks and the rejection.
  void add(std::size_t row, const StagedRow& block, StagedTable staged,
           std::span<std::byte* const> tensors) {
    const ImageTable table = ImageTable::in(block.host);
    staged.host = block.host;
    staged.table = block.device;
    if (table.has_files()) {
      staged.files = batch_.row(fields_.files, row).device;
      staged.rejection = batch_.rejections() + row;
    }
    for (const Source& source : table.sources) {
      const Route route = source.decoder.route;
      if (route == Route::rejected) staged.repairs = batch_.row(fields_.repairs, row).device;
      if (route != Route::uncounted)
        ++(counts_.*pinfeed::detail::kDecodeCounts.at(static_cast<std::size_t>(route)).second);
    }
    collector_.add(staged, tensors);
  }

  void run(SyncPointTable sync_points) {
    batch_.count_decoded(counts_);
    const void* work = batch_.upload(plan_.finish());
    const auto rounds = plan_.rounds(work, batch_.scratch(plan_.scratch_bytes()), sync_points);
    pinfeed::detail::Driver& driver = pinfeed::detail::gpu(batch_.device())->driver();
    const bool is_simulated = run_on_simulated_gpu != nullptr && driver.is_simulated();
    if (is_simulated) driver.synchronize(batch_.stream());
    for (const KernelRound& round : rounds)
      is_simulated ? run_on_simulated_gpu(round) : run_on_gpu(round, batch_.stream());
  }

 private:
  StageBatch& batch_;
  const TableFields& fields_;
  LaunchPlan plan_;
  Collector collector_{plan_};
  DecodeCounts counts_;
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
           place.channels == view.channels && place.element_bytes == size_of(view.dtype);
  };
  if (placements.size() == views.size() && std::ranges::all_of(placements, fits)) return;
  pinfeed::detail::fail(
      "row {} of the batch was loaded by a pipeline whose views do not fit the field ({}). Load it "
      "with the pipeline that the schema came from.",
      row, spell_out(views.front()));
}

void run_rows(StageBatch& batch, std::span<const ViewFormat> views, const TableFields& fields,
              SyncPointTable sync_points) {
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
  Launch launch(batch, fields);
  for (std::size_t row = 0; row < batch.size(); ++row) {
    const StagedRow block = batch.row(fields.table, row);
    StagedTable staged;
    if (indices != nullptr)
      staged.sample_index = load<std::uint64_t>(indices + row * sizeof(std::int64_t));
    if (varying) {
      const VaryingOutputs::Row& moved = varying->row(row);
      staged.placements = moved.placements;
      launch.add(row, block, staged, moved.tensors);
      continue;
    }
    check_row(block, row, views);
    launch.add(row, block, staged, tensors);
    const auto sizes = ImageTable::in(block.host).tensor_sizes;
    for (std::size_t view = 0; view < views.size(); ++view) tensors[view] += sizes[view];
  }
  launch.run(sync_points);
}

DeviceStage stage_named(std::string name, const TableFields& fields) {
  return {.name = std::move(name), .consumes = {fields.files, fields.table, fields.repairs}};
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
  stage.run = [views = std::vector(views.begin(), views.end()), fields, memory](StageBatch& batch) {
    run_rows(batch, views, fields, memory->on_gpu(batch));
  };
  if (any_varies(views)) {
    stage.run_on_cpu = [views = std::vector(views.begin(), views.end()),
                        fields](StageBatch& batch) {
      VaryingOutputs(batch, views, fields.table).place_on_cpu();
    };
  }
  stage.repair = [fields](Sample& sample) {
    sample.begin(Phase::decode);
    repair_table(sample.bytes(fields.files), sample.bytes(fields.table), {},
                 [&](std::size_t size_bytes) { return sample.bytes(fields.repairs, size_bytes); });
  };
  return stage;
}

DeviceStage whole_batch_stage() {
  const TableFields fields("batch");
  DeviceStage stage = stage_named("images", fields);
  stage.run = [fields](StageBatch& batch) {
    const StagedRow block = batch.row(fields.table, 0);
    std::vector<std::byte*> tensors;
    for (const std::uint64_t size_bytes : ImageTable::in(block.host).tensor_sizes) {
      const Tensor tensor = batch.add_output(std::to_string(tensors.size()), DType::uint8,
                                             {static_cast<std::int64_t>(size_bytes)});
      tensors.push_back(static_cast<std::byte*>(tensor.raw_data()));
    }
    // That holds the batch back until it is whole, so any of the program's streams may read it.
    batch.rejections();
    Launch launch(batch, fields);
    launch.add(0, block, {.host = {}, .flags_each_source = true}, tensors);
    launch.run({});
  };
  return stage;
}

}  // namespace pinfeed::vision::detail::gpu
