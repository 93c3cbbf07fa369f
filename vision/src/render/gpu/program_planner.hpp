#pragma once

#include <utility>

#include "render/gpu/kernels/operations.hpp"
#include "render/gpu/kernels/rows.hpp"
#include "render/gpu/launch_plan.hpp"

namespace pinfeed::vision::detail::gpu {

using Rows = RowsKernel<JpegReader>;

/// The tiles are counted within the launch, until RoundPlan::finish().
inline GridRange join_launch(std::vector<GridRange>& launches, std::uint32_t number, int tiles) {
  if (launches.size() <= number) launches.resize(number + 1);
  return extend_grid(launches[number].count, tiles);
}

/// Turns one program into pieces of work, each in a later launch than the one before it.
class RoundPlan::ProgramPlanner {
 public:
  ProgramPlanner(RoundPlan& round, const PlannedPicture& input, const PlannedPicture& other)
      : round_(round), current_(input), other_(other.pixels) {
    current_.next_launch = std::max(input.next_launch, other.next_launch);
  }

  static void finish_resample(RoundPlan& round, PlannedPicture& picture) {
    if (picture.resample < 0) return;
    ProgramPlanner planner(round, picture, {});
    planner.finish_resample();
    picture = planner.current_;
  }

  PlannedPicture plan(const Program& program, DeviceProgram on_device) {
    tables_ = on_device.tables;
    for (const Operation& operation : program.operations) {
      visit_operation(operation, [&](const auto& op) { add(op, on_device.operations); });
      ++on_device.operations;
    }
    return current_;
  }

 private:
  template <LevelOp Op>
  void add(const Op& /*op*/, const Operation* on_device) {
    if constexpr (Op::kNeeds != Needs::nothing) {
      OperationWork& before = last_work();
      before.tallies = Op::kNeeds;
      const std::size_t tally_at = before.tally_at = round_.scratch_.reserve(sizeof(Tally));
      OperationWork& work = start_work<ProgramKernel::gather>(current_.size);
      work.reads = Op::kNeeds;
      work.read_tally_at = tally_at;
    }
    OperationWork& work = fuse(on_device);
    work.level_ops |= 1 << (work.fused_count - 1);
  }

  template <ColourOp Op>
  void add(const Op& /*op*/, const Operation* on_device) {
    fuse(on_device);
  }

  template <GatherOp Op>
  void add(const Op& op, const Operation* on_device) {
    finish_resample();
    constexpr ProgramKernel kKernel =
        HeavyOp<Op> ? ProgramKernel::heavy_gather : ProgramKernel::gather;
    start_work<kKernel>(size_after(op, current_.size)).gather = on_device;
  }

  void add(const ResampleOp& op, const Operation* /*on_device*/) {
    // Upright rows are read once, so an earlier resize's vertical half is done on the way.
    if (op.orientation != 1) finish_resample();
    const ResizeAxis across = ResizeAxis::across(op);
    const ResizeAxis down = ResizeAxis::down(op);
    ResampleWork& work = round_.resamples_.emplace_back();
    work.source = static_cast<const ResampleSource&>(current_);
    work.op = op;
    work.across = plan_axis(across);
    work.down = plan_axis(down);
    if (op.weights >= 0) work.weights = tables_ + op.weights;
    work.rows = down.reach();
    const int tiles_down = divide_up(work.rows.count, Rows::kTileRows);
    const int tiles_across = divide_up(op.window.width, Rows::max_columns(across));
    work.narrowed = next_picture({tiles_down * Rows::kTileRows, op.window.width});
    work.tile_columns = divide_up(op.window.width, tiles_across);
    work.tiles =
        join(work.source.jpeg >= 0 ? ProgramKernel::rows_of_jpegs : ProgramKernel::rows_of_pictures,
             tiles_down * divide_up(op.window.width, work.tile_columns), round_.resample_launches_);
    current_.size = size_of_rect(op.window);
    current_.resample = static_cast<std::int32_t>(round_.resamples_.size() - 1);
  }

  void finish_resample() {
    if (current_.resample < 0) return;
    const std::int32_t resample = std::exchange(current_.resample, -1);
    start_work<ProgramKernel::after_resample>(current_.size).resample = resample;
  }

  /// The work that writes the image as it is now. An input is shared, so it gets a copy.
  OperationWork& last_work() {
    finish_resample();
    return has_work_ ? round_.operations_.back() : start_work<ProgramKernel::gather>(current_.size);
  }

  OperationWork& fuse(const Operation* on_device) {
    OperationWork* work = &last_work();
    if (work->fused_count == OperationWork::kMaxFused)
      work = &start_work<ProgramKernel::gather>(current_.size);
    if (work->fused_count++ == 0) work->fused = on_device;
    return *work;
  }

  template <ProgramKernel Which>
  OperationWork& start_work(Size size) {
    OperationWork& work = round_.operations_.emplace_back();
    has_work_ = true;
    work.in = current_.pixels;
    work.other = other_;
    work.tables = tables_;
    work.out = next_picture(size);
    work.tiles =
        join(Which, OperationKernel<Which>::count_tiles(work.out), round_.operation_launches_);
    return work;
  }

  AxisWork plan_axis(const ResizeAxis& axis) {
    return {round_.scratch_.reserve(sizeof(Taps) * axis.outputs()),
            round_.scratch_.reserve(sizeof(std::int32_t) * axis.weight_count())};
  }

  /// Work reads only the picture before its own, so the one before that can be used again.
  DevicePicture next_picture(Size size) {
    DevicePicture picture{nullptr, 0, size.width, size.height};
    const std::size_t bytes = sizeof(Pixel) * picture.pitch() * size.height;
    std::swap(buffers_[0], buffers_[1]);
    if (buffers_[0].bytes < bytes) buffers_[0] = {round_.scratch_.reserve(bytes), bytes};
    picture.at = buffers_[0].at;
    static_cast<ResampleSource&>(current_) = {.size = size, .pixels = picture};
    return picture;
  }

  GridRange join(ProgramKernel kernel, int tiles, std::vector<std::uint32_t>& launches) {
    std::uint32_t& launch = current_.next_launch;
    while (launch % kProgramKernels != static_cast<std::size_t>(kernel)) ++launch;
    launches.push_back(launch);
    return join_launch(round_.round_.launches, launch++, tiles);
  }

  struct Buffer {
    std::size_t at = 0;
    std::size_t bytes = 0;
  };

  RoundPlan& round_;
  PlannedPicture current_;
  DevicePicture other_;
  const std::int32_t* tables_ = nullptr;
  bool has_work_ = false;
  std::array<Buffer, 2> buffers_{};
};

}  // namespace pinfeed::vision::detail::gpu
