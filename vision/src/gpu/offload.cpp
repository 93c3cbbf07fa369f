#include "gpu/offload.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include <pinfeed/detail/owner_process.hpp>
#include <pinfeed/error.hpp>

#include "gpu/batch_plan.hpp"
#include "gpu/run.hpp"
#include "gpu/sync_point_memory.hpp"

namespace pinfeed::vision::detail {
namespace gpu {
namespace {

constexpr std::string_view kFileField = "_file";
/// A JpegHeader and then a ViewPlan for each view, or zeros in a row of finished pixels.
constexpr std::string_view kJobField = "_job";

std::string pixel_field(const ViewFormat& view) { return "_pixels_" + view.field; }

std::size_t pixel_bytes(const ViewFormat& view) {
  return static_cast<std::size_t>(view.width) * view.height * view.channels;
}

std::size_t job_bytes(std::size_t views) { return sizeof(JpegHeader) + views * sizeof(ViewPlan); }

std::string spell_out(const ViewFormat& view) {
  return fmt::format("{}: {} x {} x {} {} {}, mean {} {} {}, std {} {} {}", view.field, view.width,
                     view.height, view.channels, name_of(view.dtype),
                     view.channels_last ? "nhwc" : "nchw", view.mean[0], view.mean[1], view.mean[2],
                     view.std[0], view.std[1], view.std[2]);
}

class ImageStage {
 public:
  explicit ImageStage(std::span<const ViewFormat> views) : views_(views.begin(), views.end()) {
    for (const ViewFormat& view : views) {
      outputs_.push_back(describe_output(view));
      pixel_fields_.push_back(pixel_field(view));
    }
  }

  std::vector<KernelArgs> plan(StageBatch& batch, SyncPointTable sync_points) const {
    std::vector<OutputJob> outputs = outputs_;
    for (std::size_t view = 0; view < views_.size(); ++view) {
      outputs[view].data = batch.output(views_[view].field).raw_data();
    }
    BatchPlan plan(std::move(outputs), batch.size());
    const std::span<const std::byte> jobs = batch.host_input(kJobField);
    const std::byte* indices = batch.host_input("index").data();
    std::vector<ViewPlan> plans(views_.size());
    for (std::size_t row = 0; row < batch.size(); ++row) {
      const std::byte* job = jobs.data() + row * job_bytes(views_.size());
      JpegHeader header;
      std::memcpy(&header, job, sizeof(header));
      if (header.component_count == 0) {
        plan.add_pixels(finished_pixels(batch, row));
      } else {
        std::memcpy(plans.data(), job + sizeof(header), plans.size() * sizeof(ViewPlan));
        check_windows(plans);
        plan.add_jpeg(batch.row(kFileField, row).device, header, plans,
                      load<std::uint64_t>(indices + row * sizeof(std::int64_t)));
      }
    }
    const void* uploaded = batch.upload(plan.jobs());
    if (!plan.has_jpegs()) return plan.rounds(uploaded, nullptr, nullptr);
    return plan.rounds(uploaded, batch.scratch(plan.scratch_bytes()), batch.rejections(),
                       sync_points);
  }

 private:
  std::vector<const std::uint8_t*> finished_pixels(const StageBatch& batch, std::size_t row) const {
    std::vector<const std::uint8_t*> pixels;
    for (std::size_t view = 0; view < views_.size(); ++view) {
      const StagedRow staged = batch.row(pixel_fields_[view], row);
      if (staged.host.size() != pixel_bytes(views_[view])) {
        throw Error(fmt::format(
            "row {} of the batch has no image for \"{}\". A data set that wraps an image data set "
            "must call its get() for every sample.",
            row, views_[view].field));
      }
      pixels.push_back(reinterpret_cast<const std::uint8_t*>(staged.device));
    }
    return pixels;
  }

  void check_windows(std::span<const ViewPlan> plans) const {
    for (std::size_t view = 0; view < views_.size(); ++view) {
      const Rect& window = plans[view].window;
      if (window.width != views_[view].width || window.height != views_[view].height) {
        throw Error(fmt::format(
            "an image of {} x {} pixels does not fit the field ({}). End the transform with a crop "
            "or a resize to that size.",
            window.width, window.height, spell_out(views_[view])));
      }
    }
  }

  std::vector<ViewFormat> views_;
  std::vector<OutputJob> outputs_;
  std::vector<std::string> pixel_fields_;
};

}  // namespace
}  // namespace gpu

Schema offload_fields(std::span<const ViewFormat> views) {
  const auto job_bytes = static_cast<std::int64_t>(gpu::job_bytes(views.size()));
  Schema fields{{std::string(gpu::kFileField), DType::uint8, {variable}},
                {std::string(gpu::kJobField), DType::uint8, {job_bytes}}};
  for (const ViewFormat& view : views) {
    fields.push_back({gpu::pixel_field(view), DType::uint8, {variable}});
  }
  return fields;
}

DeviceStage offload_stage(std::span<const ViewFormat> views, std::size_t sync_points_bytes) {
  DeviceStage stage{.name = "images"};
  for (const Field& field : offload_fields(views)) stage.consumes.push_back(field.name);
  for (const ViewFormat& view : views) {
    stage.name += " (" + gpu::spell_out(view) + ")";
    stage.outputs.push_back(view.as_field());
  }
  const auto images = std::make_shared<const gpu::ImageStage>(views);
  const auto memory = pinfeed::detail::make_process_owned<gpu::SyncPointMemory>(sync_points_bytes);
  stage.run = [images, memory](StageBatch& batch) {
    const gpu::SyncPointTable points = memory->on_gpu(batch.device(), batch.stream());
    for (const gpu::KernelArgs& args : images->plan(batch, points)) {
      gpu::run_on_gpu(args, batch.stream());
    }
  };
  stage.run_on_cpu = [images, memory](StageBatch& batch) {
    for (const gpu::KernelArgs& args : images->plan(batch, memory->on_host())) {
      gpu::run_on_host(args);
    }
  };
  return stage;
}

std::span<std::byte> file_buffer(Sample& out, std::size_t size_bytes) {
  return out.bytes(gpu::kFileField, size_bytes);
}

bool offload_jpeg(Sample& out, std::span<const std::byte> file, std::span<const ViewPlan> plans) {
  if (!std::ranges::all_of(plans, gpu::covers)) return false;
  const std::optional<gpu::JpegHeader> header = gpu::read_covered_header(file);
  if (!header) return false;
  const std::span<std::byte> job = out.bytes(gpu::kJobField);
  if (job.size() != gpu::job_bytes(plans.size())) return false;
  std::memcpy(job.data(), &*header, sizeof(*header));
  std::memcpy(job.data() + sizeof(*header), plans.data(), plans.size_bytes());
  return true;
}

std::span<std::uint8_t> pixel_buffer(Sample& out, std::span<const ViewFormat> views,
                                     std::size_t view) {
  const std::span<std::byte> bytes =
      out.bytes(gpu::pixel_field(views[view]), gpu::pixel_bytes(views[view]));
  return {reinterpret_cast<std::uint8_t*>(bytes.data()), bytes.size()};
}

}  // namespace pinfeed::vision::detail
