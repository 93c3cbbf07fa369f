#include "gpu/batch_plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <numeric>
#include <utility>

#include <pinfeed/error.hpp>
#include <pinfeed/rng.hpp>

#include "gpu/kernels/blocks.hpp"
#include "gpu/kernels/operations.hpp"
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
std::span<const std::byte> bytes_of(const std::vector<T>& values) {
  return std::as_bytes(std::span(values));
}

using Rows = RowsKernel<JpegReader>;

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
  return std::ranges::all_of(program.operations, [](const Operation& operation) {
    const auto* pass = std::get_if<ViewPlan>(&operation);
    return pass == nullptr || covers_pass(*pass);
  });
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

/// Turns one view's program into jobs, each in a later launch than the one before it.
class BatchPlan::ViewBuilder {
 public:
  ViewBuilder(BatchPlan& batch, Round& round, const JpegHeader& header)
      : batch_(batch), round_(round), current_{0, header.width, header.height} {}

  ViewJob build(const Program& program) {
    add_pass(program.first_pass(), ProgramKernel::rows_of_jpegs);
    for (const Operation& operation : program.operations.subspan(1)) {
      finish_pass();
      add_pass(std::get<ViewPlan>(operation), ProgramKernel::rows_of_pictures);
    }
    return {.pass = round_.args.pass_count - 1};
  }

 private:
  void add_pass(const ViewPlan& plan, ProgramKernel kernel) {
    const ResizeAxis across = ResizeAxis::across(plan);
    const ResizeAxis down = ResizeAxis::down(plan);
    PassJob& pass = batch_.passes_.emplace_back();
    ++round_.args.pass_count;
    pass.image = round_.args.image_count;
    pass.source = current_;
    pass.plan = plan;
    pass.across = plan_axis(across);
    pass.down = plan_axis(down);
    pass.rows = down.reach();
    const int tiles_down = divide_up(pass.rows.count, Rows::kTileRows);
    const int tiles_across = divide_up(plan.window.width, Rows::max_columns(across));
    pass.narrowed = next_picture(plan.window.width, tiles_down * Rows::kTileRows);
    pass.tile_columns = divide_up(plan.window.width, tiles_across);
    pass.tiles = join_launch(kernel, tiles_down * divide_up(plan.window.width, pass.tile_columns),
                             batch_.pass_launches_);
  }

  void finish_pass() {
    const Rect& window = batch_.passes_.back().plan.window;
    OperationJob& job = batch_.operations_.emplace_back();
    ++round_.args.operation_count;
    job.pass = round_.args.pass_count - 1;
    job.out = next_picture(window.width, window.height);
    job.tiles = join_launch(
        ProgramKernel::after_pass,
        divide_up(AfterPassKernel::count_quads(job.out), AfterPassKernel::kQuadsPerTile),
        batch_.operation_launches_);
  }

  AxisJob plan_axis(const ResizeAxis& axis) {
    return {round_.reserve(sizeof(Taps) * axis.outputs()),
            round_.reserve(sizeof(std::int32_t) * axis.outputs() * axis.max_taps())};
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
  Picture current_;
  std::array<Buffer, 2> buffers_{};
  std::uint32_t next_launch_ = 0;
};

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
                         std::span<const Program> programs, std::uint64_t sample_index) {
  Round& round = start_row();
  ReadArea area(header);
  for (const Program& program : programs) {
    const std::size_t first_pass = passes_.size();
    views_.push_back(ViewBuilder(*this, round, header).build(program));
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

void BatchPlan::add_pixels(const std::byte* pixels, std::span<const Program> programs) {
  start_row();
  for (const Program& program : programs) {
    views_.push_back({.from_worker = reinterpret_cast<const std::uint8_t*>(pixels)});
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
