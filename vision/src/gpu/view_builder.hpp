#pragma once

#include <utility>

#include "cpu/raster.hpp"
#include "gpu/batch_plan.hpp"
#include "gpu/kernels/operations.hpp"
#include "gpu/kernels/rows.hpp"

namespace pinfeed::vision::detail::gpu {

using Rows = RowsKernel<JpegReader>;

inline GridRange extend_grid(std::uint32_t& grid, std::uint32_t blocks) {
  return {std::exchange(grid, grid + blocks), blocks};
}

/// Turns one view's program into jobs, each in a later launch than the one before it.
class BatchPlan::ViewBuilder {
 public:
  ViewBuilder(BatchPlan& batch, Round& round, const JpegHeader& header, PlanCopy copy)
      : batch_(batch), round_(round), copy_(copy), current_{0, header.width, header.height} {}

  ViewJob build(const Program& program) {
    tables_ = copy_.of(program.tables.data());
    for (const Operation& operation : program.operations) {
      visit_operation(operation, [&](const auto& op) { add(op, copy_.of(&operation)); });
    }
    if (!pass_is_unread_) return {.picture = current_};
    return {.pass = static_cast<std::int32_t>(round_.args.pass_count - 1)};
  }

 private:
  template <LevelOp Op>
  void add(const Op& /*op*/, const Operation* on_device) {
    if constexpr (Op::kNeeds != Needs::nothing) {
      OperationJob& before = last_job();
      before.tallies = Op::kNeeds;
      const std::size_t tally_at = before.tally_at = round_.reserve(sizeof(Tally));
      OperationJob& job = start_job<ProgramKernel::gather>(current_size());
      job.reads = Op::kNeeds;
      job.read_tally_at = tally_at;
    }
    OperationJob& job = fuse(on_device);
    job.level_ops |= 1 << (job.fused_count - 1);
  }

  template <ColourOp Op>
  void add(const Op& /*op*/, const Operation* on_device) {
    fuse(on_device);
  }

  template <GatherOp Op>
  void add(const Op& op, const Operation* on_device) {
    last_job();
    constexpr ProgramKernel kKernel =
        HeavyOp<Op> ? ProgramKernel::heavy_gather : ProgramKernel::gather;
    start_job<kKernel>(size_after(op, current_size())).gather = on_device;
  }

  void add(const ViewPlan& plan, const Operation* /*on_device*/) {
    const bool is_first = next_launch_ == 0;
    if (!is_first) last_job();
    const ResizeAxis across = ResizeAxis::across(plan);
    const ResizeAxis down = ResizeAxis::down(plan);
    PassJob& pass = batch_.passes_.emplace_back();
    ++round_.args.pass_count;
    pass.image = round_.args.image_count;
    pass.source = current_;
    pass.plan = plan;
    pass.across = plan_axis(across);
    pass.down = plan_axis(down);
    if (plan.weights >= 0) pass.weights = tables_ + plan.weights;
    pass.rows = down.reach();
    const int tiles_down = divide_up(pass.rows.count, Rows::kTileRows);
    const int tiles_across = divide_up(plan.window.width, Rows::max_columns(across));
    pass.narrowed = next_picture(plan.window.width, tiles_down * Rows::kTileRows);
    pass.tile_columns = divide_up(plan.window.width, tiles_across);
    pass.tiles = join_launch(
        is_first ? ProgramKernel::rows_of_jpegs : ProgramKernel::rows_of_pictures,
        tiles_down * divide_up(plan.window.width, pass.tile_columns), batch_.pass_launches_);
    pass_is_unread_ = true;
  }

  /// The job that writes the image as it is now. One is made for a pass that has none.
  OperationJob& last_job() {
    if (!std::exchange(pass_is_unread_, false)) return batch_.operations_.back();
    return start_job<ProgramKernel::after_pass>(size_of_rect(batch_.passes_.back().plan.window));
  }

  OperationJob& fuse(const Operation* on_device) {
    OperationJob* job = &last_job();
    if (job->fused_count == OperationJob::kMaxFused)
      job = &start_job<ProgramKernel::gather>(current_size());
    if (job->fused_count++ == 0) job->fused = on_device;
    return *job;
  }

  template <ProgramKernel Which>
  OperationJob& start_job(Size size) {
    OperationJob& job = batch_.operations_.emplace_back();
    ++round_.args.operation_count;
    job.pass = round_.args.pass_count - 1;
    job.in = current_;
    job.tables = tables_;
    job.out = next_picture(size.width, size.height);
    job.tiles = join_launch(Which, OperationKernel<Which>::count_tiles(job.out),
                            batch_.operation_launches_);
    return job;
  }

  Size current_size() const { return {current_.height, current_.width}; }

  AxisJob plan_axis(const ResizeAxis& axis) {
    return {round_.reserve(sizeof(Taps) * axis.outputs()),
            round_.reserve(sizeof(std::int32_t) * axis.weight_count())};
  }

  /// A job reads only the picture before its own, so the one before that can be used again.
  Picture next_picture(int width, int height) {
    current_ = {0, width, height};
    const std::size_t bytes = sizeof(Pixel) * current_.pitch() * height;
    std::swap(buffers_[0], buffers_[1]);
    if (buffers_[0].bytes < bytes) buffers_[0] = {round_.reserve(bytes), bytes};
    current_.at = buffers_[0].at;
    return current_;
  }

  /// The tiles are counted within the launch, until BatchPlan::finish().
  GridRange join_launch(ProgramKernel kernel, int tiles, std::vector<std::uint32_t>& launches) {
    while (next_launch_ % kProgramKernels != static_cast<std::size_t>(kernel)) ++next_launch_;
    if (round_.launches.size() <= next_launch_) round_.launches.resize(next_launch_ + 1);
    launches.push_back(next_launch_);
    return extend_grid(round_.launches[next_launch_++].count, tiles);
  }

  struct Buffer {
    std::size_t at = 0;
    std::size_t bytes = 0;
  };

  BatchPlan& batch_;
  Round& round_;
  PlanCopy copy_;
  const std::int32_t* tables_ = nullptr;
  Picture current_;
  bool pass_is_unread_ = false;
  std::array<Buffer, 2> buffers_{};
  std::uint32_t next_launch_ = 0;
};

}  // namespace pinfeed::vision::detail::gpu
