#include "gpu/batch_plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <numeric>
#include <utility>

#include <pinfeed/error.hpp>
#include <pinfeed/rng.hpp>

#include "gpu/kernels/blocks.hpp"
#include "gpu/kernels/output.hpp"
#include "gpu/view_builder.hpp"

namespace pinfeed::vision::detail::gpu {
namespace {

/// Keeps the kernels' sums of coordinates, and their indexes into weights, within an int.
constexpr int kMaxCoordinate = 1 << 24;
constexpr std::int64_t kMaxOutputPixels = std::int64_t{1} << 28;

bool is_sane(const Rect& rect) {
  return std::min(rect.x, rect.y) >= -kMaxCoordinate && std::min(rect.width, rect.height) >= 1 &&
         std::max({rect.x, rect.y, rect.width, rect.height}) <= kMaxCoordinate;
}

/// The bounds of the stored pixels that an image's views read.
class ReadArea {
 public:
  explicit ReadArea(const JpegHeader& header) : header_(header) {}

  void add(const ViewPlan& plan, Taps columns, Taps rows) {
    const Point size = oriented_size({header_.width, header_.height}, plan.orientation);
    const Point first{std::max(plan.crop.x + columns.first, 0),
                      std::max(plan.crop.y + rows.first, 0)};
    const Point last{std::min(plan.crop.x + columns.end(), size.x) - 1,
                     std::min(plan.crop.y + rows.end(), size.y) - 1};
    if (first.x > last.x || first.y > last.y) return;
    for (const Point corner : {first, last}) {
      const Point stored = stored_point(corner, size, plan.orientation);
      low_ = {std::min(low_.x, stored.x), std::min(low_.y, stored.y)};
      high_ = {std::max(high_.x, stored.x), std::max(high_.y, stored.y)};
    }
  }

  Rect mcus() const {
    if (high_.x < 0) return {};
    // Along a halved axis, a pixel also reads the chroma sample of its neighbour.
    const int more_x = header_.components[0].across - header_.components[1].across;
    const int more_y = header_.components[0].down - header_.components[1].down;
    const int left = std::max(low_.x - more_x, 0) / header_.mcu_width();
    const int top = std::max(low_.y - more_y, 0) / header_.mcu_height();
    const int right = std::min(high_.x + more_x, header_.width - 1) / header_.mcu_width();
    const int bottom = std::min(high_.y + more_y, header_.height - 1) / header_.mcu_height();
    return {left, top, right - left + 1, bottom - top + 1};
  }

 private:
  const JpegHeader& header_;
  Point low_{INT_MAX, INT_MAX};
  Point high_{-1, -1};
};

/// Subsampled scans take the most rounds to synchronise, so they start first.
void place_chunks(std::span<ImageJob> images) {
  std::uint32_t grid = 0;
  for (const bool subsampled : {true, false}) {
    for (ImageJob& image : images) {
      if ((image.header.blocks_per_mcu() > 3) != subsampled) continue;
      image.chunks = extend_grid(grid, image.chunks.count);
    }
  }
}

/// The chunks of one image finish one after the other. Large photos therefore take turns, so that
/// the GPU is not filled with blocks that wait in the same line.
std::uint32_t choose_chunk_stride(const KernelArgs& args) {
  constexpr std::uint32_t kLongScanChunks = 16;
  constexpr double kGoldenSection = 0.618;
  if (args.chunk_count <= kLongScanChunks * args.image_count) return 1;
  auto stride = static_cast<std::uint32_t>(args.chunk_count * kGoldenSection);
  while (std::gcd(stride, args.chunk_count) != 1) ++stride;
  return stride;
}

template <class T>
std::span<const std::byte> bytes_of(const std::vector<T>& values) {
  return std::as_bytes(std::span(values));
}

bool covers_pass(const ViewPlan& plan) {
  if (plan.orientation < 1 || plan.orientation > 8) return false;
  if (!is_sane(plan.crop) || !is_sane(plan.window)) return false;
  if (!is_sane({0, 0, plan.resized_width, plan.resized_height})) return false;
  const int taps_across = ResizeAxis::across(plan).max_taps();
  const int taps_down = ResizeAxis::down(plan).max_taps();
  return taps_across <= Rows::kMaxTaps &&
         std::int64_t{plan.window.width} * plan.window.height <= kMaxOutputPixels &&
         std::int64_t{taps_across} * plan.window.width <= kMaxCoordinate &&
         std::int64_t{taps_down} * plan.window.height <= kMaxCoordinate;
}

}  // namespace

bool covers(const Program& program) {
  bool covered = true;
  for (const Operation& operation : program.operations) {
    visit_operation(operation, [&]<class Op>(const Op& op) {
      if constexpr (std::is_same_v<Op, ViewPlan>) covered = covered && covers_pass(op);
      if constexpr (GatherOp<Op>) {
        const Size size = size_after(op, {});
        covered = covered && std::int64_t{size.width} * size.height <= kMaxOutputPixels;
      }
    });
  }
  return covered;
}

OutputJob describe_output(const ViewFormat& format) {
  if (std::int64_t{format.width} * format.height > kMaxOutputPixels) {
    throw Error(fmt::format("an output of {} x {} pixels is over the limit of {}. Make it smaller.",
                            format.width, format.height, kMaxOutputPixels));
  }
  return {ElementFormat::of(format), nullptr, static_cast<std::int32_t>(size_of(format.dtype)),
          levels_of(format)};
}

std::size_t BatchPlan::Round::reserve(std::size_t bytes) {
  constexpr std::size_t kCacheLineBytes = 128;
  return std::exchange(used_bytes,
                       used_bytes + divide_up(bytes, kCacheLineBytes) * kCacheLineBytes);
}

BatchPlan::BatchPlan(std::vector<OutputJob> outputs, std::size_t rows,
                     std::size_t scratch_budget_bytes)
    : outputs_(std::move(outputs)), scratch_budget_bytes_(scratch_budget_bytes) {
  images_.reserve(rows);
  passes_.reserve(rows * outputs_.size());
  views_.reserve(rows * outputs_.size());
}

BatchPlan::Round& BatchPlan::start_row() {
  const auto is_full = [&](const Round& round) {
    return round.used_bytes + sizeof(ImageTables) * round.args.image_count +
               std::size_t{kStreamBytes} * round.args.chunk_count >=
           scratch_budget_bytes_;
  };
  if (rounds_.empty() || is_full(rounds_.back())) {
    Round& round = rounds_.emplace_back();
    round.first_image = images_.size();
    round.first_pass = passes_.size();
    round.first_operation = operations_.size();
    round.args.first_row = rows_;
    round.args.view_count = static_cast<std::uint32_t>(outputs_.size());
    for (const OutputJob& output : outputs_) {
      const std::uint32_t tiles = divide_up(OutputKernel::count_quads(output.width, output.height),
                                            OutputKernel::kQuadsPerTile);
      round.args.output_tiles_per_view = std::max(round.args.output_tiles_per_view, tiles);
    }
  }
  ++rows_;
  ++rounds_.back().args.row_count;
  return rounds_.back();
}

void BatchPlan::add_view(ViewJob view, const Program& program, PlanCopy copy) {
  view.erasures = copy.of(program.erasures.data());
  view.erasure_count = static_cast<std::uint32_t>(program.erasures.size());
  rounds_.back().args.erases |= view.erasure_count > 0;
  views_.push_back(view);
}

void BatchPlan::plan_image(Round& round, ImageJob& image) {
  std::size_t blocks = 0;
  int tiles = 0;
  for (int c = 0; c < image.header.component_count; ++c) {
    const auto count = static_cast<std::size_t>(image.blocks_across(c)) * image.blocks_down(c);
    image.plane_at[c] = round.reserve(64 * count);
    blocks += count;
    tiles += BlocksKernel::count_tiles(image, c);
  }
  image.index_at = round.reserve(sizeof(BlockEntry) * blocks);
  image.block_tiles = extend_grid(round.args.block_tile_count, tiles);
  image.chunks.count = count_chunks(image.header);
  round.args.chunk_count += image.chunks.count;
  round.args.max_table_count = std::max(round.args.max_table_count, image.header.table_count);
  ++round.args.image_count;
}

void BatchPlan::add_jpeg(const std::byte* file, const JpegHeader& header,
                         std::span<const Program> programs, PlanCopy copy,
                         std::uint64_t sample_index) {
  Round& round = start_row();
  ReadArea area(header);
  for (const Program& program : programs) {
    const std::size_t first_pass = passes_.size();
    add_view(ViewBuilder(*this, round, header, copy).build(program), program, copy);
    const PassJob& pass = passes_[first_pass];
    area.add(pass.plan, ResizeAxis::across(pass.plan).reach(), pass.rows);
  }
  ImageJob& image = images_.emplace_back();
  image.file = reinterpret_cast<const std::uint8_t*>(file);
  image.key = Rng(sample_index).fork(header.scan_end)();
  image.header = header;
  image.row = rows_ - 1;
  image.mcus = area.mcus();
  plan_image(round, image);
}

void BatchPlan::add_pixels(const std::byte* pixels, std::span<const Program> programs,
                           PlanCopy copy) {
  start_row();
  for (const Program& program : programs) {
    add_view({.from_worker = reinterpret_cast<const std::uint8_t*>(pixels)}, program, copy);
    pixels += program.pixel_bytes();
  }
}

void BatchPlan::finish(Round& round) {
  KernelArgs& args = round.args;
  if (args.image_count == 0) return;
  place_chunks(std::span(images_).subspan(round.first_image, args.image_count));
  args.chunk_stride = choose_chunk_stride(args);
  std::uint32_t tiles = 0;
  for (GridRange& launch : round.launches) launch = extend_grid(tiles, launch.count);
  for (std::size_t i = round.first_pass; i < round.first_pass + args.pass_count; ++i) {
    passes_[i].tiles.first += round.launches[pass_launches_[i]].first;
  }
  for (std::size_t i = round.first_operation; i < round.first_operation + args.operation_count;
       ++i) {
    operations_[i].tiles.first += round.launches[operation_launches_[i]].first;
  }
  args.tables_at = round.reserve(sizeof(ImageTables) * args.image_count);
  args.links_at = round.reserve(sizeof(ChunkLink) * args.chunk_count);
  args.streams_at = round.reserve(std::size_t{kStreamBytes} * args.chunk_count);
  args.chunk_owners_at = round.reserve(sizeof(std::uint32_t) * args.chunk_count);
  args.block_tile_owners_at = round.reserve(sizeof(std::uint32_t) * args.block_tile_count);
  args.tile_owners_at = round.reserve(sizeof(std::uint32_t) * tiles);
}

std::vector<std::byte> BatchPlan::finish() {
  for (Round& round : rounds_) finish(round);
  const std::array parts{bytes_of(outputs_), bytes_of(views_), bytes_of(images_), bytes_of(passes_),
                         bytes_of(operations_)};
  std::size_t size_bytes = 0;
  for (const auto part : parts) size_bytes += part.size();
  std::vector<std::byte> bytes;
  bytes.reserve(size_bytes);
  for (const auto part : parts) bytes.insert(bytes.end(), part.begin(), part.end());
  return bytes;
}

std::size_t BatchPlan::scratch_bytes() const {
  std::size_t most = 0;
  for (const Round& round : rounds_) most = std::max(most, round.used_bytes);
  return most;
}

std::vector<KernelRound> BatchPlan::rounds(const void* jobs, void* scratch,
                                           std::uint32_t* rejections,
                                           SyncPointTable sync_points) const {
  const auto* outputs = static_cast<const OutputJob*>(jobs);
  const auto* views = reinterpret_cast<const ViewJob*>(outputs + outputs_.size());
  const auto* images = reinterpret_cast<const ImageJob*>(views + views_.size());
  const auto* passes = reinterpret_cast<const PassJob*>(images + images_.size());
  const auto* operations = reinterpret_cast<const OperationJob*>(passes + passes_.size());
  std::vector<KernelRound> all;
  for (const Round& round : rounds_) {
    KernelArgs& args = all.emplace_back(round).args;
    args.scratch = static_cast<std::byte*>(scratch);
    args.outputs = outputs;
    args.views = views + args.first_row * outputs_.size();
    args.images = images + round.first_image;
    args.passes = passes + round.first_pass;
    args.operations = operations + round.first_operation;
    args.rejections = rejections;
    args.sync_points = sync_points;
  }
  return all;
}

}  // namespace pinfeed::vision::detail::gpu
