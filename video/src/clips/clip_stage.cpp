#include "clips/clip_stage.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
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

/// Fills the memory from which the image stage reads the frames that have no pixels in the slot.
class PixelMaker {
 public:
  PixelMaker(const std::string& name, std::shared_ptr<Hardware> hardware,
             std::shared_ptr<SpareShare> share)
      : fields_(name), hardware_(std::move(hardware)), share_(std::move(share)) {}

  /// Queues the conversion of planes, and adds the tasks for packets.
  void start(StageBatch& batch, std::span<const FrameRows::Clip> clips,
             std::vector<DecodeTask>& tasks) {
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
        convert_planes(batch, header, batch.row(fields_.frames, row).device, conversion);
      } else if (header.form == ClipHeader::Form::packets) {
        add_runs(header, batch.row(fields_.frames, row).host, {{}, conversion, &batch, row}, tasks);
      }
    }
    batch.count_decoded(counts);
  }

  /// `batch` is any of the tasks'.
  void finish(StageBatch& batch, std::span<DecodeTask> tasks) {
    const Clock::time_point begin = Clock::now();
    if (!tasks.empty()) {
      if (!engines_) engines_.emplace(hardware_, batch.device());
      engines_->decode(tasks, batch.stream());
    }
    const Clock::time_point end = Clock::now();
    if (share_) adapt_share(std::chrono::duration<double>(end - begin) / (end - last_end_));
    last_end_ = end;
    for (const DecodeTask& task : tasks) {
      static constexpr std::uint32_t kRejected = 1;
      if (!task.is_rejected) continue;
      std::uint32_t* flag = task.batch->rejections() + task.row;
      pinfeed::detail::gpu(batch.device())
          ->driver()
          .copy_to_device(flag, &kRejected, sizeof kRejected, batch.stream());
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  static void convert_planes(StageBatch& batch, const ClipHeader& header, const std::byte* planes,
                             Conversion conversion) {
    const PlaneLayout layout(header.area);
    conversion.planes = layout.in(planes);
    conversion.area.x -= layout.area.x;
    conversion.area.y -= layout.area.y;
    conversion.frames = static_cast<int>(header.pictures);
    conversion.planes_step_bytes = layout.size_bytes();
    convert(conversion, *pinfeed::detail::gpu(batch.device()), batch.stream());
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

  /// It rises while the hardware holds the loader up, and falls while that waits: for slow workers,
  /// or for the training step.
  void adapt_share(double busy_fraction) {
    constexpr double kBusy = 0.9;
    constexpr double kIdle = 0.75;
    constexpr double kStep = 1.0 / 64;
    constexpr double kMostShare = 0.75;
    const double change = busy_fraction > kBusy ? kStep : busy_fraction < kIdle ? -kStep : 0;
    workers_share_ = std::clamp(workers_share_ + change, 0.0, kMostShare);
    share_->set(workers_share_);
  }

  ClipFields fields_;
  double workers_share_ = 0;
  std::shared_ptr<Hardware> hardware_;
  std::shared_ptr<SpareShare> share_;
  std::optional<Engines> engines_;
  Clock::time_point last_end_ = Clock::now();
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
  const auto maker =
      pinfeed::detail::make_process_owned<PixelMaker>(name, std::move(hardware), std::move(share));
  // One small batch would leave engines idle.
  stage.run = SharedRun{[name, frames, maker, run = *images.run.target<SharedRun>()](
                            std::span<StageBatch* const> batches) {
    std::deque<FrameRows> rows;
    std::vector<StageBatch*> of_frames;
    std::vector<DecodeTask> tasks;
    for (StageBatch* batch : batches) {
      of_frames.push_back(&rows.emplace_back(*batch, name, frames));
      maker->start(*batch, rows.back().clips(), tasks);
    }
    maker->finish(*batches.front(), tasks);
    run.together(of_frames);
  }};
  if (!images.run_on_cpu) return stage;
  stage.run_on_cpu = [name, frames, run = images.run_on_cpu](StageBatch& batch) {
    FrameRows rows(batch, name, frames);
    run(rows);
  };
  return stage;
}

}  // namespace pinfeed::video::detail
