#include "gpu/image_stage.hpp"

#include <fmt/core.h>

#include <memory>

#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/owner_process.hpp>

#include "gpu/batch_plan.hpp"
#include "gpu/image_plan.hpp"
#include "gpu/run.hpp"
#include "gpu/sync_point_memory.hpp"

namespace pinfeed::vision::detail::gpu {
namespace {

std::string spell_out(const ViewFormat& view) {
  return fmt::format("{}: {} x {} x {} {} {}, mean {} {} {}, std {} {} {}", view.field, view.width,
                     view.height, view.channels, name_of(view.dtype),
                     view.channels_last ? "nhwc" : "nchw", view.mean[0], view.mean[1], view.mean[2],
                     view.std[0], view.std[1], view.std[2]);
}

class ImageStage {
 public:
  explicit ImageStage(std::span<const ViewFormat> views)
      : views_(views.begin(), views.end()), fields_(views.front().field) {
    for (const ViewFormat& view : views) outputs_.push_back(describe_output(view));
  }

  const SlotFields& fields() const noexcept { return fields_; }

  std::vector<KernelRound> plan(StageBatch& batch, SyncPointTable sync_points) const {
    std::vector<OutputJob> outputs = outputs_;
    for (std::size_t view = 0; view < views_.size(); ++view) {
      outputs[view].data = batch.output(views_[view].field).raw_data();
    }
    BatchPlan plan(std::move(outputs), batch.size());
    const std::byte* indices =
        sync_points.slots != nullptr ? batch.host_input("index").data() : nullptr;
    std::vector<Program> programs;
    DecodeCounts counts;
    for (std::size_t row = 0; row < batch.size(); ++row) {
      const StagedRow packed = batch.row(fields_.plan, row);
      const PlanCopy copy{packed.host.data(), packed.device};
      const PlanHeader header = read_plan(packed, row, programs);
      ++(counts.*pinfeed::detail::kDecodeCounts.at(static_cast<std::size_t>(header.route)).second);
      if (header.route == Route::gpu) {
        plan.add_jpeg(
            batch.row(fields_.file, row).device, header.jpeg, programs, copy,
            indices != nullptr ? load<std::uint64_t>(indices + row * sizeof(std::int64_t)) : 0);
      } else {
        plan.add_pixels(batch.row(fields_.pixels, row).device, programs, copy);
      }
    }
    batch.count_decoded(counts);
    const void* uploaded = batch.upload(plan.finish());
    if (!plan.has_jpegs()) return plan.rounds(uploaded, nullptr, nullptr);
    return plan.rounds(uploaded, batch.scratch(plan.scratch_bytes()), batch.rejections(),
                       sync_points);
  }

 private:
  PlanHeader read_plan(const StagedRow& plan, std::size_t row,
                       std::vector<Program>& programs) const {
    if (plan.host.empty()) {
      pinfeed::detail::fail(
          "row {} of the batch has no image for \"{}\". A data set that wraps an image data set "
          "must call its get() for every sample.",
          row, views_.front().field);
    }
    const PlanHeader header = unpack_plan(plan.host, programs);
    const auto fits = [](const Program& program, const ViewFormat& view) {
      return program.size == Size(view.height, view.width) && program.channels == view.channels;
    };
    if (!std::ranges::equal(programs, views_, fits)) {
      pinfeed::detail::fail(
          "row {} of the batch was loaded by a pipeline whose views do not fit the field ({}). "
          "Load "
          "it with the pipeline that the schema came from.",
          row, spell_out(views_.front()));
    }
    return header;
  }

  std::vector<ViewFormat> views_;
  SlotFields fields_;
  std::vector<OutputJob> outputs_;
};

}  // namespace

DeviceStage image_stage(std::span<const ViewFormat> views, std::size_t sync_points_bytes) {
  const auto images = std::make_shared<const ImageStage>(views);
  const SlotFields& fields = images->fields();
  DeviceStage stage{.name = "images", .consumes = {fields.file, fields.plan, fields.pixels}};
  for (const ViewFormat& view : views) {
    stage.name += " (" + spell_out(view) + (view.by_reciprocal ? ", as v2)" : ")");
    stage.outputs.push_back(view.as_field());
  }
  const auto memory = pinfeed::detail::make_process_owned<SyncPointMemory>(sync_points_bytes);
  stage.run = [images, memory](StageBatch& batch) {
    const SyncPointTable points = memory->on_gpu(batch);
    for (const KernelRound& round : images->plan(batch, points)) run_on_gpu(round, batch.stream());
  };
  stage.run_on_cpu = [images, memory](StageBatch& batch) {
    for (const KernelRound& round : images->plan(batch, memory->on_host())) run_on_host(round);
  };
  stage.repair = [fields](Sample& sample) {
    sample.begin(Phase::decode);
    repair_image(sample.bytes(fields.file), sample.bytes(fields.plan),
                 [&](std::size_t size_bytes) { return sample.bytes(fields.pixels, size_bytes); });
  };
  return stage;
}

}  // namespace pinfeed::vision::detail::gpu
