#include "clips/clip_stage.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <optional>

#include <pinfeed/detail/owner_process.hpp>
#include <pinfeed/detail/shared_run.hpp>

#include "clips/frame_rows.hpp"
#include "gpu/engines.hpp"
#include "table/image_stage.hpp"

namespace pinfeed::video::detail {
namespace {

using pinfeed::detail::SharedRun;
using Batches = std::span<StageBatch* const>;

/// What the runs of one stage share.
struct StageParts {
  std::string name;
  int frames;
  SharedRun images;
  std::shared_ptr<Hardware> hardware;
  std::shared_ptr<SpareShare> share;
  /// Made for the first packets.
  std::unique_ptr<Engines> engines{};
};

/// Fills the memory from which the image stage reads the frames that have no pixels in the slot,
/// and then runs that stage.
class ClipRun final : public pinfeed::detail::BegunRun {
 public:
  ClipRun(std::shared_ptr<StageParts> stage, Batches batches, std::function<void()> tell)
      : stage_(std::move(stage)), first_(*batches.front()) {
    std::vector<DecodeTask> tasks;
    for (StageBatch* batch : batches)
      start(*batch, rows_.emplace_back(*batch, stage_->name, stage_->frames).clips(), tasks);
    std::unique_ptr<Engines>& engines = stage_->engines;
    if (!tasks.empty()) {
      if (!engines) engines = std::make_unique<Engines>(stage_->hardware, first_.device());
      order_.emplace(*engines, std::move(tasks), first_.stream(), std::move(tell));
    }
    if (engines && stage_->share) ask_for_help(engines->load());
  }

  bool is_ready() const override { return !order_ || order_->is_done(); }

  void finish() override {
    static constexpr std::uint32_t kRejected = 1;
    for (const DecodeTask& task : order_ ? order_->wait() : std::span<const DecodeTask>()) {
      if (!task.is_rejected) continue;
      std::uint32_t* flag = task.batch->rejections() + task.row;
      gpu_->driver().copy_to_device(flag, &kRejected, sizeof kRejected, first_.stream());
    }
    std::vector<StageBatch*> of_frames;
    for (FrameRows& rows : rows_) of_frames.push_back(&rows);
    stage_->images.together(of_frames);
  }

 private:
  /// Queues the conversion of planes, and adds the tasks for packets.
  void start(StageBatch& batch, std::span<const FrameRows::Clip> clips,
             std::vector<DecodeTask>& tasks) {
    const ClipFields fields(stage_->name);
    DecodeCounts counts;
    for (std::size_t row = 0; row < clips.size(); ++row) {
      const ClipHeader& header = clips[row].header;
      counts.*pinfeed::detail::kDecodeCounts.at(static_cast<std::size_t>(header.route)).second +=
          header.pictures;
      const Conversion conversion{.matrix = header.format.matrix,
                                  .area = header.area,
                                  .pixels = reinterpret_cast<Pixel*>(clips[row].pixels),
                                  .pitch = header.pitch};
      if (header.form == ClipHeader::Form::planes) {
        convert_planes(header, batch.row(fields.frames, row).device, conversion);
      } else if (header.form == ClipHeader::Form::packets) {
        add_runs(header, batch.row(fields.frames, row).host, {{}, conversion, &batch, row}, tasks);
      }
    }
    batch.count_decoded(counts);
  }

  void convert_planes(const ClipHeader& header, const std::byte* planes, Conversion conversion) {
    const PlaneLayout layout(header.area);
    conversion.planes = layout.in(planes);
    conversion.area.x -= layout.area.x;
    conversion.area.y -= layout.area.y;
    conversion.frames = static_cast<int>(header.pictures);
    conversion.planes_step_bytes = layout.size_bytes();
    convert(conversion, *gpu_, first_.stream());
  }

  static void add_runs(const ClipHeader& header, Bytes block, DecodeTask task,
                       std::vector<DecodeTask>& tasks) {
    const std::span all(reinterpret_cast<const PackedPacket*>(block.data()), header.packets);
    for (auto first = all.begin(); first != all.end();) {
      const auto end = std::ranges::find_if(first + 1, all.end(), &PackedPacket::starts_run);
      task.run = {header.codec, header.format.size, {first, end}, block.data() + all.size_bytes()};
      tasks.push_back(task);
      first = end;
    }
  }

  /// Only while the hardware holds the loader up, and not while it waits for the training step.
  void ask_for_help(double load) const {
    constexpr double kIdle = 0.7;
    constexpr double kBusy = 0.9;
    stage_->share->set(std::clamp((load - kIdle) / (kBusy - kIdle), 0.0, 1.0));
  }

  std::shared_ptr<StageParts> stage_;
  StageBatch& first_;
  std::shared_ptr<pinfeed::detail::Gpu> gpu_ = pinfeed::detail::gpu(first_.device());
  std::deque<FrameRows> rows_;
  std::optional<Engines::Order> order_;
};

}  // namespace

Field clip_field(Field field, int frames) {
  field.shape.insert(field.shape.begin(), frames);
  return field;
}

DeviceStage clip_stage(std::span<const vision::detail::ViewFormat> views, int frames,
                       std::shared_ptr<Hardware> hardware, std::shared_ptr<SpareShare> share) {
  const std::string name = views.front().field;
  const ClipFields fields(name);
  const DeviceStage images = vision::detail::gpu::image_stage(views, 0);
  DeviceStage stage{.name = fmt::format("clips of {} {}", frames, images.name),
                    .consumes = {fields.clip, fields.frames}};
  for (const Field& field : images.outputs) stage.outputs.push_back(clip_field(field, frames));
  const auto parts = pinfeed::detail::make_process_owned<StageParts>(StageParts{
      name, frames, *images.run.target<SharedRun>(), std::move(hardware), std::move(share)});
  stage.run = SharedRun{[parts](Batches batches) { ClipRun(parts, batches, [] {}).finish(); },
                        [parts](Batches batches, std::function<void()> tell) {
                          return std::make_unique<ClipRun>(parts, batches, std::move(tell));
                        }};
  if (!images.run_on_cpu) return stage;
  stage.run_on_cpu = [name, frames, run = images.run_on_cpu](StageBatch& batch) {
    FrameRows rows(batch, name, frames);
    run(rows);
  };
  return stage;
}

}  // namespace pinfeed::video::detail
