#include "clips/clip_pipeline.hpp"

#include <cstring>

#include <pinfeed/detail/gpu.hpp>
#include <pinfeed/detail/run_lead.hpp>
#include <pinfeed/detail/settings.hpp>

#include "clips/workers_share.hpp"
#include "datasets/geometry_fields.hpp"
#include "gpu/packing.hpp"
#include "render/gpu/launch_plan.hpp"
#include "table/varying_outputs.hpp"

namespace pinfeed::video::detail {
namespace {

using vision::detail::append_aligned;
using vision::detail::FileBytes;
using vision::detail::ImageHeader;
using vision::detail::RecipeRun;
using vision::detail::Source;
using vision::detail::TableWriter;

/// To the image steps a frame is a file, whose bytes are the DecodedFrame itself. They then convert
/// only the part that they read.
const vision::detail::Codec kFrameCodec{
    .recognises = nullptr,
    .read_header = nullptr,
    .decode = [](FileBytes file, const ImageHeader&, Rect wanted, Scratch<Pixel>& memory) {
      return reinterpret_cast<const DecodedFrame*>(file.data())->to_rgb(wanted, memory);
    }};

RecipeRun& thread_run() {
  thread_local RecipeRun run;
  return run;
}

/// The same `rng` gives the same draws. Without `frame`, no pixel may be read.
RecipeRun& draw(const Recipe& recipe, const VideoIndex& index, const DecodedFrame* frame, Rng rng) {
  thread_run().draw(recipe, {reinterpret_cast<const std::uint8_t*>(frame), sizeof(DecodedFrame)},
                    {&kFrameCodec, index.format.size, index.orientation()}, rng);
  return thread_run();
}

void begin(Sample* clock, Phase phase) {
  if (clock != nullptr) clock->begin(phase);
}

void copy_planes(const Planes& from, const PlaneLayout& layout, std::byte* memory) {
  const Planes corner = from.from(layout.area.x, layout.area.y);
  const auto copy = [&](const std::uint8_t* row, std::ptrdiff_t stride, int width, int height) {
    for (int y = 0; y < height; ++y, row += stride, memory += width)
      std::memcpy(memory, row, width);
  };
  copy(corner.y, corner.luma_stride, layout.area.width, layout.area.height);
  for (const std::uint8_t* plane : {corner.u, corner.v})
    copy(plane, corner.chroma_stride, layout.chroma_width(), layout.chroma_height());
}

}  // namespace

void render_clip(const Recipe& recipe, const Video& video, const FrameChoice& choice, Rng rng,
                 std::span<const std::span<std::byte>> tensors, Sample* clock) {
  const auto frame_of = [&](std::size_t view, std::size_t place) {
    const std::size_t size_bytes = tensors[view].size() / choice.pictures.size();
    return tensors[view].subspan(place * size_bytes, size_bytes);
  };
  std::vector<std::byte*> first(tensors.size());
  const auto render = [&](std::size_t picture, const DecodedFrame& frame) {
    const std::span places = choice.places[picture];
    for (std::size_t view = 0; view < tensors.size(); ++view)
      first[view] = frame_of(view, places[0]).data();
    draw(recipe, video.index(), &frame, rng).place_views({}).render(first, clock);
    for (std::size_t view = 0; view < tensors.size(); ++view) {
      for (const std::size_t place : places.subspan(1))
        std::ranges::copy(frame_of(view, places[0]), frame_of(view, place).begin());
    }
    begin(clock, Phase::decode);
  };
  decode_frames(video, video.index(), choice.wanted, render);
}

/// One clip on its way to the stage.
class ClipPipeline::Loading {
 public:
  Loading(const ClipPipeline& pipeline, const Video& video, const FrameChoice& choice, Rng rng,
          Sample& out)
      : pipeline_(pipeline), video_(video), choice_(choice), rng_(rng), out_(out) {}

  void write() {
    header_.route = out_.was_rejected() ? Route::rejected : Route::video;
    if (!offloads() || !write_shared_table() || !(write_packets() || write_planes()))
      write_own_tables();

    std::vector<ClipFrame> frames;
    for (const std::uint32_t picture : choice_.pictures)
      frames.push_back({tables_[picture], picture});
    header_.frames = append_aligned<ClipFrame>(frames, block_);
    vision::detail::store(block_.data(), header_);
    std::ranges::copy(block_, out_.bytes(pipeline_.fields_.clip, block_.size()).begin());
  }

 private:
  bool offloads() const { return pipeline_.on_gpu_ && out_.should_offload(); }

  Extent add_table(TableWriter& table, bool leaves_only_placing) {
    const Extent extent{block_.size(), table.share_out(leaves_only_placing).table_bytes};
    block_.resize(vision::detail::aligned_to_16(extent.at + extent.size_bytes));
    table.write(std::span(block_).subspan(extent.at), &out_);
    return extent;
  }

  /// False if the kernels cannot make the frames.
  bool write_shared_table() {
    if (!index_.format.has_matrix() || !pipeline_.recipe_.may_offload) return false;
    RecipeRun& run = draw(pipeline_.recipe_, index_, nullptr, rng_);
    for (std::size_t view = 0; view < pipeline_.recipe_.views.size(); ++view) {
      if (!vision::detail::gpu::covers(run.view(view).program())) return false;
    }
    block_.resize(sizeof(ClipHeader));
    const Extent table = add_table(run.place_views({Route::gpu}), false);
    tables_.assign(header_.pictures, table);
    // The stage makes its pixels, and then tells it where they are.
    Source& source = only_source(std::span(block_).subspan(table.at));
    source.form = Source::Form::pixels;
    header_.area = source.held();
    header_.pitch = source.pitch();
    return true;
  }

  bool has_time_to_decode() const {
    thread_local WorkersShare share;
    Rng rng = rng_.fork(0);
    const double bytes_a_frame =
        static_cast<double>(video_.size_bytes()) / static_cast<double>(index_.packets.size());
    return pipeline_.share_ && pipeline_.share_->includes(rng()) &&
           share.takes(index_.format.size, bytes_a_frame, pinfeed::detail::run_lead(),
                       rng.uniform());
  }

  bool write_packets() {
    if (!suits_hardware(index_, pipeline_.abilities_)) return false;
    if (has_time_to_decode()) return false;
    thread_local PackedClip clip;
    out_.begin(Phase::read);
    if (!pack_clip(video_, index_, choice_.wanted, clip)) return false;
    const Bytes packets = std::as_bytes(std::span(clip.packets));
    const std::span room = out_.bytes(pipeline_.fields_.frames, packets.size() + clip.data.size());
    std::ranges::copy(clip.data, std::ranges::copy(packets, room.begin()).out);
    header_.form = ClipHeader::Form::packets;
    header_.route = Route::gpu;
    header_.packets = static_cast<std::uint32_t>(clip.packets.size());
    return true;
  }

  /// False if a frame has other colours than the video's first.
  bool write_planes() {
    const PlaneLayout layout(header_.area);
    std::byte* room =
        out_.bytes(pipeline_.fields_.frames, header_.pictures * layout.size_bytes()).data();
    bool are_alike = true;
    out_.begin(Phase::decode);
    decode_frames(
        video_, index_, choice_.wanted, [&](std::size_t picture, const DecodedFrame& decoded) {
          are_alike = are_alike && decoded.frame.format.matrix == index_.format.matrix;
          if (are_alike)
            copy_planes(decoded.frame.planes, layout, room + picture * layout.size_bytes());
        });
    header_.form = ClipHeader::Form::planes;
    return are_alike;
  }

  void write_own_tables() {
    header_.form = ClipHeader::Form::tables;
    header_.pitch = 0;
    block_.resize(sizeof(ClipHeader));
    tables_.resize(header_.pictures);
    out_.begin(Phase::decode);
    decode_frames(video_, index_, choice_.wanted,
                  [&](std::size_t picture, const DecodedFrame& frame) {
                    RecipeRun& run = draw(pipeline_.recipe_, index_, &frame, rng_);
                    tables_[picture] = add_table(run.place_views({}), !offloads());
                    out_.begin(Phase::decode);
                  });
  }

  static std::vector<std::byte>& thread_block() {
    thread_local std::vector<std::byte> block;
    return block;
  }

  const ClipPipeline& pipeline_;
  const Video& video_;
  const VideoIndex& index_ = video_.index();
  const FrameChoice& choice_;
  Rng rng_;
  Sample& out_;
  ClipHeader header_{.codec = index_.track.codec,
                     .format = index_.format,
                     .pictures = static_cast<std::uint32_t>(choice_.wanted.size())};
  std::vector<std::byte>& block_ = thread_block();
  /// By picture.
  std::vector<Extent> tables_;
};

ClipPipeline::ClipPipeline(std::vector<vision::Transform> views, int frames)
    : recipe_(std::move(views), {}), fields_(recipe_.formats.front().field), frames_(frames) {
  if (recipe_.mosaic() != nullptr) throw Error("a Mosaic takes AnnotatedImages, and not clips.");
}

void ClipPipeline::prepare(const LoaderInfo& loader) {
  recipe_.offer_float32([&](const Field& frame, bool channels_last) {
    return loader.wants_float32 && loader.wants_float32(clip_field(frame, frames_), channels_last);
  });
  on_gpu_ = loader.device.is_cuda();
  hardware_ = nullptr;
  if (on_gpu_ && loader.decode != Decode::cpu && recipe_.may_offload) {
    if (!pinfeed::detail::gpu(loader.device)->driver().is_simulated()) {
      hardware_ = open_nvdec(loader.device);
    } else if (open_simulated_hardware != nullptr) {
      hardware_ = open_simulated_hardware();
    }
  }
  abilities_ = hardware_ ? hardware_->abilities() : Abilities();
  // The threads that drive the hardware must not wait for a core.
  constexpr int kCoresOfTheHardware = 2;
  const bool shares = hardware_ && loader.decode == Decode::automatic &&
                      pinfeed::detail::automatic_worker_count() > kCoresOfTheHardware;
  share_ = shares ? std::make_shared<SpareShare>() : nullptr;
}

bool ClipPipeline::uses_stage() const { return on_gpu_ || any_varies(recipe_.formats); }

Schema ClipPipeline::schema() const {
  Schema schema;
  if (uses_stage()) {
    for (const std::string& name : {fields_.clip, fields_.frames})
      schema.push_back({name, DType::uint8, {variable}});
  } else {
    for (const auto& view : recipe_.formats) schema.push_back(clip_field(view.as_field(), frames_));
  }
  add_geometry_fields(recipe_, schema);
  return schema;
}

std::vector<DeviceStage> ClipPipeline::device_stages() const {
  if (!uses_stage()) return {};
  return {clip_stage(recipe_.formats, frames_, hardware_, share_)};
}

void ClipPipeline::load(const Video& video, const FrameChoice& choice, Sample& out) const {
  const Rng rng(out.rng()());
  if (uses_stage()) {
    Loading(*this, video, choice, rng, out).write();
  } else {
    std::vector<std::span<std::byte>> tensors;
    for (const auto& view : recipe_.formats) tensors.push_back(out.bytes(view.field));
    out.begin(Phase::decode);
    render_clip(recipe_, video, choice, rng, tensors, &out);
  }
  record_geometry(recipe_, thread_run(), out);
  out.begin(Phase::other);
}

}  // namespace pinfeed::video::detail
