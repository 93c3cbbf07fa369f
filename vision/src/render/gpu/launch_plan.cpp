#include "render/gpu/launch_plan.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <pinfeed/error.hpp>

#include "program/packing.hpp"
#include "render/gpu/kernels/place.hpp"
#include "render/gpu/program_planner.hpp"

namespace pinfeed::vision::detail::gpu {
namespace {

/// Keeps the kernels' sums of coordinates, and their indexes into weights, within an int.
constexpr int kMaxCoordinate = 1 << 24;
constexpr std::int64_t kMaxOutputPixels = std::int64_t{1} << 28;

bool is_sane(const Rect& rect) {
  return std::min(rect.x, rect.y) >= -kMaxCoordinate && std::min(rect.width, rect.height) >= 1 &&
         std::max({rect.x, rect.y, rect.width, rect.height}) <= kMaxCoordinate;
}

bool covers_resample(const ResampleOp& op) {
  if (op.orientation < 1 || op.orientation > 8) return false;
  if (!is_sane(op.crop) || !is_sane(op.window)) return false;
  if (!is_sane({0, 0, op.resized_width, op.resized_height})) return false;
  const int taps_across = ResizeAxis::across(op).max_taps();
  const int taps_down = ResizeAxis::down(op).max_taps();
  return taps_across <= Rows::kMaxTaps &&
         std::int64_t{op.window.width} * op.window.height <= kMaxOutputPixels &&
         std::int64_t{taps_across} * op.window.width <= kMaxCoordinate &&
         std::int64_t{taps_down} * op.window.height <= kMaxCoordinate;
}

}  // namespace

bool covers(const Program& program) {
  bool covered = true;
  for (const Operation& operation : program.operations) {
    visit_operation(operation, [&]<class Op>(const Op& op) {
      if constexpr (std::is_same_v<Op, ResampleOp>) covered = covered && covers_resample(op);
      if constexpr (GatherOp<Op>) {
        const Size size = size_after(op, {});
        covered = covered && std::int64_t{size.width} * size.height <= kMaxOutputPixels;
      }
    });
  }
  return covered;
}

void check_placement(const Placement& place) {
  if (std::int64_t{place.part.width} * place.part.height <= kMaxOutputPixels) return;
  throw Error(fmt::format("an output of {} x {} pixels is over the limit of {}. Make it smaller.",
                          place.part.width, place.part.height, kMaxOutputPixels));
}

PlannedPicture RoundPlan::add_jpeg(const JpegWork& image, Rect area) {
  return {{{image.header.height, image.header.width}, jpegs_.add(image, area, scratch_)}};
}

PlannedPicture RoundPlan::add_png(const PngWork& image) {
  const PngWork& work = pngs_.add(image, scratch_);
  return {{.size = {work.layout.height, work.layout.width},
           .pixels = {nullptr, work.picture_at, work.area.x + work.area.width, work.rows()}}};
}

PlannedPicture RoundPlan::add_program(const Program& program, DeviceProgram on_device,
                                      PlannedPicture& input, PlannedPicture& other) {
  // Once, however many programs read them.
  for (PlannedPicture* read : {&input, &other}) ProgramPlanner::finish_resample(*this, *read);
  return ProgramPlanner(*this, input, other).plan(program, on_device);
}

void RoundPlan::add_placement(PlacementWork work, const PlannedPicture& picture,
                              PlannedPicture& partner) {
  ProgramPlanner::finish_resample(*this, partner);
  work.resample = picture.resample;
  work.picture = picture.pixels;
  work.partner = partner.pixels;
  const bool is_plain = PlainPlaceKernel::takes(work.place);
  const std::uint32_t launch = 2 * work.place.layer + (is_plain ? 0 : 1);
  work.tiles = join_launch(
      round_.layers, launch,
      is_plain ? PlainPlaceKernel::count_tiles(work.place) : PlaceKernel::count_tiles(work.place));
  erases_ = erases_ || work.place.erasures.size_bytes > 0;
  placements_.push_back(work);
  placement_launches_.push_back(launch);
}

void RoundPlan::finish() {
  std::uint32_t tiles = 0;
  for (auto* launches : {&round_.launches, &round_.layers}) {
    for (GridRange& launch : *launches) launch = extend_grid(tiles, launch.count);
  }
  const auto settle = [](auto& all, const auto& numbers, const std::vector<GridRange>& launches) {
    for (std::size_t i = 0; i < all.size(); ++i) all[i].tiles.first += launches[numbers[i]].first;
    return static_cast<std::uint32_t>(all.size());
  };
  KernelArgs& args = round_.args;
  args.resample_count = settle(resamples_, resample_launches_, round_.launches);
  args.operation_count = settle(operations_, operation_launches_, round_.launches);
  args.placement_count = settle(placements_, placement_launches_, round_.layers);
  args.jpegs = jpegs_.finish(scratch_);
  round_.pngs = pngs_.finish(scratch_);
  args.tile_owners_at = scratch_.reserve(sizeof(std::uint32_t) * tiles);
}

bool LaunchPlan::start_round_if_full() {
  const RoundPlan& last = rounds_.back();
  if (last.placements_.empty() || last.scratch_bytes() < scratch_budget_bytes_) return false;
  add_round();
  return true;
}

void LaunchPlan::restart() {
  for (; !rounds_.empty(); rounds_.pop_back()) used_rounds_.push_back(std::move(rounds_.back()));
  add_round();
}

void LaunchPlan::add_round() {
  RoundPlan& round = rounds_.emplace_back();
  if (used_rounds_.empty()) return;
  const auto take_memory = [&](auto... arrays) {
    ((round.*arrays = std::move(used_rounds_.back().*arrays)).clear(), ...);
  };
  take_memory(&RoundPlan::resamples_, &RoundPlan::operations_, &RoundPlan::placements_);
  used_rounds_.pop_back();
}

template <class Visit>
void LaunchPlan::visit_work(const RoundPlan& round, KernelRound& launches, const Visit& visit) {
  KernelArgs& args = launches.args;
  visit(round.pngs_.work(), launches.pngs.images);
  visit(round.jpegs_.work(), args.jpegs.images);
  visit(std::span(round.resamples_), args.resamples);
  visit(std::span(round.operations_), args.operations);
  visit(std::span(round.placements_), args.placements);
  if (round.erases_) visit(std::span(&NoiseTable::get(), 1), args.noise);
}

const std::vector<std::byte>& LaunchPlan::finish() {
  work_.clear();
  for (RoundPlan& round : rounds_) {
    round.finish();
    visit_work(round, round.round_, [&](auto array, auto&) { append_aligned(array, work_); });
  }
  return work_;
}

std::size_t LaunchPlan::scratch_bytes() const {
  std::size_t most = 0;
  for (const RoundPlan& round : rounds_) most = std::max(most, round.scratch_.used_bytes);
  return most;
}

std::vector<KernelRound> LaunchPlan::rounds(const void* work, void* scratch,
                                            SyncPointTable sync_points) const {
  const auto* next = static_cast<const std::byte*>(work);
  std::vector<KernelRound> all;
  for (const RoundPlan& round : rounds_) {
    KernelRound& launches = all.emplace_back(round.round_);
    KernelArgs& args = launches.args;
    args.scratch = args.jpegs.scratch = launches.pngs.scratch = static_cast<std::byte*>(scratch);
    args.jpegs.sync_points = sync_points;
    visit_work(round, launches, [&]<class T>(std::span<const T> array, const T*& pointer) {
      pointer = reinterpret_cast<const T*>(next);
      next += aligned_to_16(array.size_bytes());
    });
  }
  return all;
}

}  // namespace pinfeed::vision::detail::gpu
