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
#include "gpu/kernels/rows.hpp"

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
    const Point size = oriented_size(header_, plan.orientation);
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

GridRange extend_grid(std::uint32_t& grid, std::uint32_t blocks) {
  return {std::exchange(grid, grid + blocks), blocks};
}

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
std::size_t bytes_of(const std::vector<T>& values) {
  return values.size() * sizeof(T);
}

}  // namespace

bool covers(const ViewPlan& plan) {
  if (plan.orientation < 1 || plan.orientation > 8) return false;
  if (!is_sane(plan.crop) || !is_sane(plan.window)) return false;
  if (!is_sane({0, 0, plan.resized_width, plan.resized_height})) return false;
  // Pillow shrinks such a sliver vertically first, which rounds differently.
  if (plan.crop.height > std::int64_t{100} * plan.crop.width &&
      plan.resized_height < plan.crop.height && plan.resized_width != plan.crop.width) {
    return false;
  }
  const int taps_across = ResizeAxis::across(plan).max_taps();
  const int taps_down = ResizeAxis::down(plan).max_taps();
  return taps_across <= RowsKernel::kMaxTaps &&
         std::int64_t{taps_across} * plan.window.width <= kMaxCoordinate &&
         std::int64_t{taps_down} * plan.window.height <= kMaxCoordinate;
}

OutputJob describe_output(const ViewFormat& format) {
  if (std::int64_t{format.width} * format.height > kMaxOutputPixels) {
    throw Error(fmt::format("an output of {} x {} pixels is over the limit of {}. Make it smaller.",
                            format.width, format.height, kMaxOutputPixels));
  }
  return {.width = format.width,
          .height = format.height,
          .channels = format.channels,
          .element_bytes = static_cast<std::int32_t>(size_of(format.dtype)),
          .channels_last = format.channels_last,
          .levels = levels_of(format)};
}

std::size_t BatchPlan::Round::reserve(std::size_t bytes) {
  constexpr std::size_t kCacheLineBytes = 128;
  return std::exchange(used_bytes,
                       used_bytes + divide_up(bytes, kCacheLineBytes) * kCacheLineBytes);
}

BatchPlan::Round BatchPlan::Round::completed() const {
  Round round = *this;
  if (args.image_count == 0) return round;
  round.args.tables_at = round.reserve(sizeof(ImageTables) * args.image_count);
  round.args.links_at = round.reserve(sizeof(ChunkLink) * args.chunk_count);
  round.args.streams_at = round.reserve(std::size_t{kStreamBytes} * args.chunk_count);
  round.args.chunk_owners_at = round.reserve(sizeof(std::uint32_t) * args.chunk_count);
  round.args.block_tile_owners_at = round.reserve(sizeof(std::uint32_t) * args.block_tile_count);
  round.args.row_tile_owners_at = round.reserve(sizeof(std::uint32_t) * args.row_tile_count);
  return round;
}

BatchPlan::BatchPlan(std::vector<OutputJob> outputs, std::size_t rows,
                     std::size_t scratch_budget_bytes)
    : outputs_(std::move(outputs)), scratch_budget_bytes_(scratch_budget_bytes) {
  images_.reserve(rows);
  views_.reserve(rows * outputs_.size());
}

BatchPlan::Round& BatchPlan::start_row() {
  if (rounds_.empty() || rounds_.back().completed().used_bytes >= scratch_budget_bytes_) {
    Round& round = rounds_.emplace_back();
    round.first_image = images_.size();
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

AxisJob BatchPlan::plan_axis(Round& round, const ResizeAxis& axis) {
  return {round.reserve(sizeof(Taps) * axis.outputs()),
          round.reserve(sizeof(std::int32_t) * axis.outputs() * axis.max_taps())};
}

ViewJob BatchPlan::plan_view(Round& round, const ViewPlan& plan) {
  const ResizeAxis across = ResizeAxis::across(plan);
  const ResizeAxis down = ResizeAxis::down(plan);
  ViewJob view;
  view.image = round.args.image_count;
  view.plan = plan;
  view.across = plan_axis(round, across);
  view.down = plan_axis(round, down);
  view.rows = down.reach();
  const int tiles_down = divide_up(view.rows.count, RowsKernel::kTileRows);
  const int tiles_across = divide_up(plan.window.width, RowsKernel::max_columns(across));
  view.rows_at =
      round.reserve(sizeof(std::uint32_t) * view.row_pitch() * tiles_down * RowsKernel::kTileRows);
  view.tile_columns = divide_up(plan.window.width, tiles_across);
  view.row_tiles = extend_grid(round.args.row_tile_count,
                               tiles_down * divide_up(plan.window.width, view.tile_columns));
  return view;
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
                         std::span<const ViewPlan> plans, std::uint64_t sample_index) {
  Round& round = start_row();
  ReadArea area(header);
  for (const ViewPlan& plan : plans) {
    views_.push_back(plan_view(round, plan));
    area.add(plan, ResizeAxis::across(plan).reach(), views_.back().rows);
  }
  ImageJob& image = images_.emplace_back();
  image.file = reinterpret_cast<const std::uint8_t*>(file);
  image.key = Rng(sample_index).fork(header.scan_end)();
  image.header = header;
  image.row = rows_ - 1;
  image.mcus = area.mcus();
  plan_image(round, image);
}

void BatchPlan::add_pixels(std::span<const std::uint8_t* const> pixels) {
  start_row();
  for (const std::uint8_t* view : pixels) views_.emplace_back().pixels = view;
}

std::size_t BatchPlan::scratch_bytes() const {
  std::size_t most = 0;
  for (const Round& round : rounds_) most = std::max(most, round.completed().used_bytes);
  return most;
}

std::vector<std::byte> BatchPlan::jobs() const {
  std::vector<ImageJob> images = images_;
  for (const Round& round : rounds_) {
    place_chunks(std::span(images).subspan(round.first_image, round.args.image_count));
  }
  std::vector<std::byte> bytes(bytes_of(outputs_) + bytes_of(views_) + bytes_of(images_));
  auto to = bytes.begin();
  for (const auto part : {std::as_bytes(std::span(outputs_)), std::as_bytes(std::span(views_)),
                          std::as_bytes(std::span(images))}) {
    to = std::copy(part.begin(), part.end(), to);
  }
  return bytes;
}

std::vector<KernelArgs> BatchPlan::rounds(const void* jobs, void* scratch,
                                          std::uint32_t* rejections,
                                          SyncPointTable sync_points) const {
  const auto* outputs = static_cast<const OutputJob*>(jobs);
  const auto* views = reinterpret_cast<const ViewJob*>(outputs + outputs_.size());
  const auto* images = reinterpret_cast<const ImageJob*>(views + views_.size());
  std::vector<KernelArgs> all;
  for (const Round& round : rounds_) {
    KernelArgs& args = all.emplace_back(round.completed().args);
    args.scratch = static_cast<std::byte*>(scratch);
    args.outputs = outputs;
    args.views = views + args.first_row * outputs_.size();
    args.images = images + round.first_image;
    args.rejections = rejections;
    args.sync_points = sync_points;
    args.chunk_stride = choose_chunk_stride(args);
  }
  return all;
}

}  // namespace pinfeed::vision::detail::gpu
