#include "kernels/kernels.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "kernels/memory.hpp"
#include "render/gpu/run.hpp"
#include "support/files.hpp"
#include "table/collector.hpp"
#include "table/table_writer.hpp"

namespace pinfeed::test {
namespace {

namespace gpu = vision::detail::gpu;
using vision::detail::Operation;

/// Buffers where the kernels run.
class Arena {
 public:
  explicit Arena(Processor processor) : on_gpu_(processor == Processor::gpu) {}

  std::byte* copy(const void* bytes, std::size_t size) {
    if (on_gpu_) return buffers_.emplace_back(copy_to_gpu(bytes, size)).get();
    auto* memory = static_cast<std::byte*>(std::malloc(size + (size == 0 ? 1 : 0)));
    std::copy_n(static_cast<const std::byte*>(bytes), size, memory);
    return buffers_.emplace_back(memory, std::free).get();
  }

  std::byte* filled(std::size_t size, char value) {
    return copy(std::string(size, value).data(), size);
  }

  void read(void* to, const void* from, std::size_t size) const {
    if (on_gpu_) return copy_from_gpu(to, static_cast<const std::byte*>(from), size);
    std::memcpy(to, from, size);
  }

 private:
  bool on_gpu_;
  std::vector<std::shared_ptr<std::byte>> buffers_;
};

constexpr char kPoison = '\xA5';

std::size_t row_bytes(const ViewFormat& format) {
  return size_of(format.dtype) * format.width * format.height * format.channels;
}

gpu::StagedTable stage_table(vision::detail::TableWriter& writer, Arena& arena,
                             std::vector<std::byte>& table) {
  const auto sizes = writer.share_out();
  std::vector<std::byte> files(sizes.file_bytes, std::byte{0xFF});
  table.resize(sizes.table_bytes);
  writer.write(table);
  writer.write_files(files);
  return {table, arena.copy(table.data(), table.size()), arena.copy(files.data(), files.size())};
}

/// Returns the number of rounds.
std::size_t launch(LaunchPlan& plan, Arena& arena, Processor processor,
                   gpu::SyncPointTable points = {}) {
  const std::vector<std::byte>& work = plan.finish();
  const auto rounds = plan.rounds(arena.copy(work.data(), work.size()),
                                  arena.filled(plan.scratch_bytes(), kPoison), points);
  for (const gpu::KernelRound& round : rounds)
    processor == Processor::gpu ? gpu::run_on_gpu(round, nullptr) : gpu::run_on_host(round);
  return rounds.size();
}

vision::Size covered_size(const vision::detail::Decoder& decoder) {
  if (decoder.route != vision::detail::Route::gpu)
    throw std::runtime_error("a file is not covered");
  return decoder.has_png() ? vision::Size(decoder.png.height, decoder.png.width)
                           : vision::Size(decoder.jpeg.height, decoder.jpeg.width);
}

/// Writes the row's table, with a tensor for each view.
gpu::StagedTable stage_row(const KernelRow& row, const std::vector<ViewFormat>& formats,
                           Arena& arena, std::vector<std::byte>& table) {
  namespace images = vision::detail;
  images::TableWriter writer;
  images::Input file;
  if (!row.file.empty()) {
    const images::Decoder decoder = images::choose_decoder(images::FileBytes(row.file));
    file = writer.add_file(images::FileBytes(row.file), {nullptr, covered_size(decoder)}, decoder);
  }
  std::vector<images::Scratch<images::Pixel>> memory(formats.size());
  for (std::size_t view = 0; view < formats.size(); ++view) {
    const ViewFormat& format = formats[view];
    const vision::Size size(format.height, format.width);
    images::Placement place = format.placement(size);
    if (file) {
      const Operation resample = row.plans[view];
      EXPECT_TRUE(gpu::covers({size, {&resample, 1}}));
      place.program = writer.add_program({size, {&resample, 1}}, file);
    } else {
      const vision::Image image{format.width, format.height, format.channels, row.finished[view]};
      place.program = writer.add_program(
          {size}, writer.add_pixels(to_picture(image, memory[view]), images::Route::format));
    }
    place.values = writer.add_data<std::byte>(format.levels());
    place.tensor = writer.add_tensor(row_bytes(format));
    writer.place(place);
  }
  return stage_table(writer, arena, table);
}

std::string plan_line(const ResampleOp& p) {
  return fmt::format("{} {} {} {:d} {:d} {} {} {} {} {} {} {} {} {} {}", p.orientation,
                     static_cast<int>(p.filter), static_cast<int>(p.grey), p.flip_x, p.flip_y,
                     p.crop.x, p.crop.y, p.crop.width, p.crop.height, p.resized_width,
                     p.resized_height, p.window.x, p.window.y, p.window.width, p.window.height);
}

}  // namespace

std::optional<JpegHeader> header_of(const std::string& file) {
  return gpu::read_covered_header(std::as_bytes(std::span(file)));
}

ResampleOp crop_plan(const Rect& crop) {
  return {.crop = crop,
          .resized_width = crop.width,
          .resized_height = crop.height,
          .window = {0, 0, crop.width, crop.height}};
}

ViewFormat rgb_format(int width, int height) {
  return {"image", width, height, 3, true, DType::uint8};
}

::testing::AssertionResult same_bytes(const Pixels& actual, const Pixels& expected) {
  if (actual == expected) return ::testing::AssertionSuccess();
  if (actual.size() != expected.size()) {
    return ::testing::AssertionFailure() << actual.size() << " bytes, not " << expected.size();
  }
  const auto [got, wanted] = std::ranges::mismatch(actual, expected);
  return ::testing::AssertionFailure() << fmt::format(
             "byte {} of {} is {}, not {}", got - actual.begin(), actual.size(), *got, *wanted);
}

std::vector<std::vector<Pixels>> pillow_views(const std::vector<KernelRow>& rows) {
  const TempFolder folder;
  std::string plans;
  for (std::size_t row = 0; row < rows.size(); ++row) {
    folder.write(fmt::format("{}.jpg", row), rows[row].file);
    for (const ResampleOp& plan : rows[row].plans)
      plans += fmt::format("{} {}\n", row, plan_line(plan));
  }
  folder.write("plans", plans);
  const std::string command = fmt::format(
      "\"${{PINFEED_TEST_PYTHON:-/usr/bin/python3}}\" tests/kernels/pillow_views.py '{}'",
      folder.path().string());
  if (std::system(command.c_str()) != 0) throw std::runtime_error("failed: " + command);

  const std::string bytes = read_file(folder.path() / "views");
  const auto* next = reinterpret_cast<const std::uint8_t*>(bytes.data());
  std::vector<std::vector<Pixels>> views(rows.size());
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (const ResampleOp& plan : rows[row].plans) {
      const int size = 3 * plan.window.width * plan.window.height;
      views[row].emplace_back(next, next + size);
      next += size;
    }
  }
  return views;
}

void Kernels::SetUp() {
  if (GetParam() == Processor::gpu && cuda_device_count() == 0) GTEST_SKIP() << "no GPU";
}

KernelResult Kernels::run(const std::vector<KernelRow>& rows,
                          const std::vector<ViewFormat>& formats, std::size_t scratch_budget_bytes,
                          std::span<SyncPoints> remembered) {
  Arena arena(GetParam());
  std::vector<std::byte*> outputs;
  outputs.reserve(formats.size());
  for (const ViewFormat& format : formats)
    outputs.push_back(arena.filled(rows.size() * row_bytes(format), kPoison));

  KernelResult result{std::vector<std::vector<Pixels>>(rows.size()),
                      std::vector<std::uint32_t>(rows.size())};
  const std::size_t rejection_bytes = rows.size() * sizeof(std::uint32_t);
  auto* rejections = reinterpret_cast<std::uint32_t*>(arena.filled(rejection_bytes, 0));
  LaunchPlan plan(scratch_budget_bytes);
  std::vector<std::byte*> tensors = outputs;
  for (std::size_t row = 0; row < rows.size(); ++row) {
    std::vector<std::byte> bytes;
    gpu::StagedTable staged = stage_row(rows[row], formats, arena, bytes);
    staged.rejection = rejections + row;
    gpu::Collector(plan).add(staged, tensors);
    for (std::size_t view = 0; view < formats.size(); ++view)
      tensors[view] += row_bytes(formats[view]);
  }
  gpu::SyncPointTable table{nullptr, static_cast<std::uint32_t>(remembered.size())};
  if (!remembered.empty()) {
    table.slots =
        reinterpret_cast<SyncPoints*>(arena.copy(remembered.data(), remembered.size_bytes()));
  }
  result.rounds = launch(plan, arena, GetParam(), table);

  arena.read(result.rejections.data(), rejections, rejection_bytes);
  if (!remembered.empty()) arena.read(remembered.data(), table.slots, remembered.size_bytes());
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (std::size_t view = 0; view < formats.size(); ++view) {
      Pixels& bytes = result.bytes[row].emplace_back(row_bytes(formats[view]));
      arena.read(bytes.data(), outputs[view] + row * bytes.size(), bytes.size());
    }
  }
  return result;
}

Pixels Kernels::run_table(vision::detail::TableWriter writer, std::size_t scratch_budget_bytes) {
  Arena arena(GetParam());
  Pixels bytes(writer.table().tensor_sizes[0]);
  std::byte* tensor = arena.filled(bytes.size(), kPoison);
  std::vector<std::byte> table;
  gpu::StagedTable staged = stage_table(writer, arena, table);
  staged.rejection = reinterpret_cast<std::uint32_t*>(arena.filled(sizeof(std::uint32_t), 0));
  LaunchPlan plan(scratch_budget_bytes);
  gpu::Collector(plan).add(staged, {&tensor, 1});
  launch(plan, arena, GetParam());
  arena.read(bytes.data(), tensor, bytes.size());
  return bytes;
}

std::optional<Pixels> Kernels::decode_whole(const std::string& file,
                                            std::span<SyncPoints> remembered) {
  const vision::Size size = covered_size(choose_decoder(vision::detail::FileBytes(file)));
  KernelResult result =
      run({{file, {crop_plan({0, 0, size.width, size.height})}}},
          {rgb_format(size.width, size.height)}, LaunchPlan::kScratchBudgetBytes, remembered);
  if (result.rejections[0] != 0) return std::nullopt;
  return std::move(result.bytes[0][0]);
}

INSTANTIATE_TEST_SUITE_P(Host, Kernels, ::testing::Values(Processor::host),
                         [](const auto& /*info*/) { return "host"; });
INSTANTIATE_TEST_SUITE_P(Gpu, Kernels, ::testing::Values(Processor::gpu),
                         [](const auto& /*info*/) { return "gpu"; });

}  // namespace pinfeed::test
