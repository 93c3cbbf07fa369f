#include "gpu/image_plan.hpp"

#include <algorithm>
#include <cstring>

#include "gpu/batch_plan.hpp"

namespace pinfeed::vision::detail::gpu {
namespace {

/// Comes before a program's arrays.
struct alignas(8) ProgramHeader {
  Size size;
  std::int32_t channels = 0;
  std::size_t operations = 0;
  std::size_t tables = 0;
  std::size_t erasures = 0;
};
static_assert(std::is_trivially_copyable_v<Operation> && alignof(Operation) <= 8);

constexpr std::size_t padded(std::size_t bytes) { return (bytes + 7) / 8 * 8; }

template <class T>
void put_array(std::span<const T> values, std::span<std::byte>& rest) {
  std::ranges::copy(std::as_bytes(values), rest.begin());
  rest = rest.subspan(padded(values.size_bytes()));
}

template <class T>
std::span<const T> take_array(std::size_t count, std::span<const std::byte>& rest) {
  const std::span values(reinterpret_cast<const T*>(rest.data()), count);
  rest = rest.subspan(padded(values.size_bytes()));
  return values;
}

/// Returns where the next view begins.
std::byte* write_view(const Raster& image, int channels, std::byte* to) {
  write_interleaved(image, channels, reinterpret_cast<std::uint8_t*>(to));
  return to + pixel_count(image.size) * channels;
}

}  // namespace

PlanHeader choose_route(RecipeRun& run, std::span<const std::byte> file) {
  const std::optional<JpegHeader> jpeg = read_covered_header(file);
  if (!jpeg) return {is_progressive_jpeg(file) ? Route::progressive : Route::format};
  if (!std::ranges::all_of(run.programs(), covers)) return {Route::chain};
  run.add_weights();
  return {Route::gpu, *jpeg};
}

std::size_t plan_bytes(std::span<const Program> programs) {
  std::size_t bytes = sizeof(PlanHeader);
  for (const Program& program : programs) {
    bytes += sizeof(ProgramHeader) + padded(program.operations.size_bytes()) +
             padded(program.tables.size_bytes()) + padded(program.erasures.size_bytes());
  }
  return bytes;
}

void pack_plan(const PlanHeader& header, std::span<const Program> programs,
               std::span<std::byte> plan) {
  put_array<PlanHeader>({&header, 1}, plan);
  for (const Program& program : programs) {
    const ProgramHeader counts{program.size, program.channels, program.operations.size(),
                               program.tables.size(), program.erasures.size()};
    put_array<ProgramHeader>({&counts, 1}, plan);
    put_array(program.operations, plan);
    put_array(program.tables, plan);
    put_array(program.erasures, plan);
  }
}

PlanHeader unpack_plan(std::span<const std::byte> plan, std::vector<Program>& programs) {
  const PlanHeader& header = take_array<PlanHeader>(1, plan)[0];
  programs.clear();
  while (!plan.empty()) {
    const ProgramHeader& counts = take_array<ProgramHeader>(1, plan)[0];
    programs.push_back({counts.size, counts.channels,
                        take_array<Operation>(counts.operations, plan),
                        take_array<std::int32_t>(counts.tables, plan),
                        take_array<Erasure>(counts.erasures, plan)});
  }
  return header;
}

std::size_t pixel_bytes(std::span<const ViewFormat> views) {
  std::size_t bytes = 0;
  for (const ViewFormat& view : views)
    bytes += pixel_count({view.height, view.width}) * view.channels;
  return bytes;
}

void render_pixels(const Recipe& recipe, RecipeRun& run, std::span<std::byte> pixels) {
  std::byte* next = pixels.data();
  for (std::size_t view = 0; view < recipe.formats.size(); ++view) {
    next = write_view(run.render(view), recipe.formats[view].channels, next);
  }
}

void repair_image(std::span<const std::byte> file, std::span<std::byte> plan, const Room& pixels) {
  std::vector<Program> programs;
  unpack_plan(plan, programs);
  // The limits were applied when it was planned.
  const ImageHeader header =
      read_image_header(FileBytes(file), {false, SIZE_MAX, SIZE_MAX, SIZE_MAX});
  Scratch<Pixel> memory;
  const Raster decoded = decode_for(programs, FileBytes(file), header, memory);
  std::size_t bytes = 0;
  for (const Program& program : programs) bytes += program.pixel_bytes();
  std::byte* next = pixels(bytes).data();
  ViewRenderer renderer;
  for (const Program& program : programs) {
    next = write_view(renderer.render(decoded, program), program.channels, next);
  }
  const PlanHeader repaired{Route::rejected};
  put_array<PlanHeader>({&repaired, 1}, plan);
}

}  // namespace pinfeed::vision::detail::gpu
