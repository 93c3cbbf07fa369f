#include "table/table_writer.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "program/ops/pillow/host_weigher.hpp"
#include "render/gpu/launch_plan.hpp"

namespace pinfeed::vision::detail {
namespace {

/// A worker that has decoded a source shrinks it too, if it has this many times the pixels that
/// come of it. Copying them would save it little, and would take the ring's memory.
constexpr std::size_t kMostPixelsToCopy = 4;
/// The same, where it must run other operations first, which the GPU would do far faster.
constexpr std::size_t kMostPixelsToHold = 16;
static_assert(std::is_trivially_copyable_v<Operation> && alignof(Operation) <= 16);

/// Leaves to the worker those that do not fit beside the first.
void keep_one_round_of(std::span<Source* const> files) {
  gpu::RoundPlan round;
  for (Source* file : files) {
    if (file->decoder.has_png()) {
      round.add_png({nullptr, file->decoder.png, nullptr, file->area});
    } else {
      gpu::JpegWork image;
      image.header = file->decoder.jpeg;
      round.add_jpeg(image, file->area);
    }
    if (file != files.front() && round.scratch_bytes() > gpu::LaunchPlan::kScratchBudgetBytes)
      file->decoder = {Route::format};
  }
}

}  // namespace

void TableWriter::clear() {
  [](auto&... vectors) { (vectors.clear(), ...); }(sources_, origins_, programs_, placements_,
                                                   tensor_sizes_, data_);
}

Input TableWriter::add_source(const Source& source, const Origin& origin) {
  sources_.push_back(source);
  origins_.push_back(origin);
  return Input::source(static_cast<std::int32_t>(sources_.size() - 1));
}

Input TableWriter::add_file(FileBytes file, const ImageHeader& header, const Decoder& decoder,
                            std::string_view name) {
  return add_source({.decoder = decoder, .size = header.size, .name = add_data<char>(name)},
                    {file, header});
}

Input TableWriter::add_mask(const MaskFile& file, std::string_view name) {
  const Input input =
      add_file(file.bytes, {&kMaskCodec, file.size()}, {Route::gpu, {}, file.layout}, name);
  sources_.back().is_mask = true;
  sources_.back().file = add_data<char>(file.bytes.text());
  return input;
}

Input TableWriter::add_pixels(const Picture& pixels, Route route) {
  return add_source({.decoder = {route}, .size = pixels.size}, {.pixels = pixels});
}

std::int32_t TableWriter::add_program(const Program& program, Input input, std::int32_t other) {
  if (input.is_source()) {
    Source& source = sources_[input.number];
    source.area = bounds_of(source.area, program.read_area(source.size));
  }
  programs_.push_back({program.size, input, Input::program(other), add_data(program.operations),
                       add_data(program.tables)});
  return static_cast<std::int32_t>(programs_.size() - 1);
}

std::int32_t TableWriter::add_table(const ImageTable& table, std::span<const std::byte> files) {
  const auto first_source = static_cast<std::int32_t>(sources_.size());
  const auto first_program = static_cast<std::int32_t>(programs_.size());
  for (const Source& source : table.sources) {
    Origin origin;
    if (source.form == Source::Form::file && source.is_mask) {
      origin = {FileBytes(array_at<std::byte>(table.data.data(), source.file)),
                {&kMaskCodec, source.size}};
    } else if (source.form == Source::Form::file) {
      origin.file = FileBytes(array_at<std::byte>(files.data(), source.file));
    } else if (source.form == Source::Form::pixels) {
      origin.pixels = source.picture(table.data.data() + source.pixels.at);
    }
    add_source({.is_mask = source.is_mask,
                .decoder = source.decoder,
                .size = source.size,
                .area = source.area,
                .file = source.is_mask ? add_data<char>(origin.file.text()) : Extent(),
                .name = add_data<char>(table.name_of(source))},
               origin);
  }
  for (ProgramEntry entry : table.programs) {
    for (Input* input : {&entry.input, &entry.other})
      input->number += input->is_source() ? first_source : first_program;
    for (Extent* extent : {&entry.operations, &entry.tables})
      *extent = add_data(array_at<std::byte>(table.data.data(), *extent));
    programs_.push_back(entry);
  }
  return first_program;
}

void TableWriter::reject(std::int32_t source, std::string description) {
  sources_[source].decoder = {Route::rejected};
  origins_[source].description = std::move(description);
}

std::uint32_t TableWriter::add_tensor(std::size_t size_bytes) {
  tensor_sizes_.push_back(size_bytes);
  return static_cast<std::uint32_t>(tensor_sizes_.size() - 1);
}

void TableWriter::place(const Placement& placement) { placements_.push_back(placement); }

std::int32_t TableWriter::source_of(std::int32_t program) const {
  Input root = Input::program(program);
  while (root && !root.is_source()) root = programs_[root.number].input;
  return root ? root.number : -1;
}

/// Brings those of one source together, so that it is decoded once and held only briefly.
void TableWriter::sort_placements() {
  const auto key = [this](const Placement& place) {
    return std::pair(place.layer, source_of(place.program));
  };
  if (!std::ranges::is_sorted(placements_, {}, key)) std::ranges::stable_sort(placements_, {}, key);
}

void TableWriter::render(std::span<std::byte* const> tensors, Sample* clock) {
  sort_placements();
  TableRenderer(table(), origins_, clock).place(tensors);
}

TableWriter::Sizes TableWriter::share_out(bool leaves_only_placing,
                                          std::span<const std::byte> first_files) {
  sort_placements();
  bound_scratch();
  placed_pixels_.assign(sources_.size(), 0);
  for (const Placement& place : placements_) {
    if (const std::int32_t source = source_of(place.program); source >= 0)
      placed_pixels_[source] += pixel_count(size_of_rect(place.part));
  }
  std::vector<bool> shipped(programs_.size());
  for (const Placement& place : placements_) {
    gpu::check_placement(place);
    for (const int program : {place.program, place.partner})
      ship(Input::program(program), leaves_only_placing, shipped);
  }

  Sizes sizes{.file_bytes = first_files.size()};
  pixel_bytes_ = 0;
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    Source& source = sources_[i];
    if (source.form == Source::Form::file) {
      if (source.is_mask) continue;
      const FileBytes file = origins_[i].file;
      const std::uintptr_t at = reinterpret_cast<std::uintptr_t>(file.data()) -
                                reinterpret_cast<std::uintptr_t>(first_files.data());
      const bool is_in_place = at < first_files.size();
      source.file = {is_in_place ? at : sizes.file_bytes, file.size()};
      if (!is_in_place) sizes.file_bytes += aligned_to_16(file.size());
    } else if (source.form == Source::Form::pixels) {
      source.pixels = {data_.size() + pixel_bytes_, source.pixel_bytes()};
      pixel_bytes_ += source.pixels.size_bytes;
    } else if (source.decoder.route == Route::gpu) {
      source.decoder.route = leaves_only_placing ? Route::setting : Route::chain;
    }
  }
  const Extent data = header().data;
  sizes.table_bytes = data.at + data.size_bytes;
  return sizes;
}

void TableWriter::bound_scratch() {
  if (sources_.size() < 2) return;
  std::vector<std::size_t> last_reader(sources_.size() + programs_.size(), SIZE_MAX);
  std::vector<Input> unseen;
  std::vector<Source*> files;
  for (std::size_t number = 0; number < placements_.size(); ++number) {
    const Placement& place = placements_[number];
    unseen = {Input::program(place.partner), Input::program(place.program)};
    files.clear();
    while (!unseen.empty()) {
      const Input read = unseen.back();
      unseen.pop_back();
      if (!read) continue;
      const std::size_t entry = (read.is_source() ? 0 : sources_.size()) + read.number;
      if (std::exchange(last_reader[entry], number) == number) continue;
      if (!read.is_source()) {
        unseen.insert(unseen.end(), {programs_[read.number].other, programs_[read.number].input});
      } else if (sources_[read.number].decoder.route == Route::gpu) {
        files.push_back(&sources_[read.number]);
      }
    }
    if (files.size() > 1) keep_one_round_of(files);
  }
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as a chain of programs, which its writer bounds
void TableWriter::ship(Input picture, bool leaves_only_placing, std::vector<bool>& shipped) {
  if (picture.is_source()) {
    Source& source = sources_[picture.number];
    source.form = source.decoder.route == Route::gpu ? Source::Form::file : Source::Form::pixels;
    return;
  }
  if (!picture || shipped[picture.number]) return;
  shipped[picture.number] = true;
  const Program program = table().program(picture.number);
  if (leaves_only_placing || !gpu::covers(program)) {
    run_in_worker(picture.number, program.operations.size(), program.size);
  } else {
    shrink_in_worker(picture.number);
  }
  add_weights(picture.number);
  ship(programs_[picture.number].input, leaves_only_placing, shipped);
  ship(programs_[picture.number].other, leaves_only_placing, shipped);
}

void TableWriter::shrink_in_worker(std::int32_t number) {
  // Neither -1 nor what the worker has shrunk already.
  const auto source = static_cast<std::size_t>(source_of(number));
  if (source >= placed_pixels_.size() || sources_[source].decoder.route == Route::gpu) return;
  const Input input = programs_[number].input;
  Size size = input.is_source() ? sources_[source].size : programs_[input.number].size;
  const std::size_t decoded = pixel_count(size_of_rect(sources_[source].area));
  const std::size_t read = input.is_source() ? decoded : pixel_count(size);
  const Program program = table().program(number);

  const std::size_t most = kMostPixelsToHold * pixel_count(program.size);
  if (read > most && decoded > kMostPixelsToHold * placed_pixels_[source] &&
      !programs_[number].other) {
    std::size_t count = 0;
    while (count < program.operations.size() && pixel_count(size) > most)
      size = size_after(program.operations[count++], size);
    return run_in_worker(number, count, size);
  }
  const ResampleOp* first = program.first_resample();
  if (first == nullptr || !input.is_source()) return;
  size = size_of_rect(first->window);
  if (decoded > kMostPixelsToCopy * std::max(pixel_count(size), placed_pixels_[source]))
    run_in_worker(number, 1, size);
}

void TableWriter::run_in_worker(std::int32_t number, std::size_t operations, Size size) {
  ProgramEntry first = programs_[number];
  first.size = size;
  ProgramEntry& rest = programs_[number];
  first.operations.size_bytes = operations * sizeof(Operation);
  rest.operations.at += first.operations.size_bytes;
  rest.operations.size_bytes -= first.operations.size_bytes;
  (rest.operations.size_bytes == 0 ? rest : first).other = {};
  rest.input = add_source({.size = size, .area = whole_rect(size)},
                          {.program = static_cast<std::int32_t>(programs_.size())});
  programs_.push_back(first);
}

/// Those that need the host's sine, or a running sum.
void TableWriter::add_weights(std::int32_t number) {
  const auto lacks_weights = [](const Operation& operation) {
    const auto* op = std::get_if<ResampleOp>(&operation);
    return op != nullptr && op->weights < 0 && !ResizeAxis::across(*op).can_weigh();
  };
  const Program program = table().program(number);
  if (std::ranges::none_of(program.operations, lacks_weights)) return;
  std::vector<Operation> operations(program.operations.begin(), program.operations.end());
  std::vector<std::int32_t> tables(program.tables.begin(), program.tables.end());
  for (Operation& operation : operations) {
    if (!lacks_weights(operation)) continue;
    auto& op = std::get<ResampleOp>(operation);
    op.weights = static_cast<std::int32_t>(tables.size());
    for (const ResizeAxis& axis : {ResizeAxis::across(op), ResizeAxis::down(op)}) {
      const std::size_t first = tables.size();
      tables.resize(first + axis.weight_count());
      HostWeigher weigher(axis);
      for (int output = 0; output < axis.outputs(); ++output)
        weigher.weigh(output, axis.taps(output), &tables[first + output], axis.outputs());
    }
  }
  programs_[number].operations = add_data<Operation>(operations);
  programs_[number].tables = add_data<std::int32_t>(tables);
}

ImageTable::Header TableWriter::header() const {
  std::size_t used_bytes = sizeof(ImageTable::Header);
  const auto next = [&](const auto& array, std::size_t more_bytes = 0) {
    const Extent extent{used_bytes, std::span(array).size_bytes() + more_bytes};
    used_bytes += aligned_to_16(extent.size_bytes);
    return extent;
  };
  return {next(sources_), next(programs_), next(placements_), next(tensor_sizes_),
          next(data_, pixel_bytes_)};
}

void TableWriter::write(std::span<std::byte> table, Sample* clock) const {
  const ImageTable::Header at = header();
  const auto put = [&](const auto& array, Extent extent) {
    // GCC's std::ranges::copy goes byte by byte.
    const auto bytes = std::as_bytes(std::span(array));
    std::copy(bytes.begin(), bytes.end(), table.data() + extent.at);
  };
  store(table.data(), at);
  put(sources_, at.sources);
  put(programs_, at.programs);
  put(placements_, at.placements);
  put(tensor_sizes_, at.tensor_sizes);
  put(data_, at.data);
  if (std::ranges::find(sources_, Source::Form::pixels, &Source::form) == sources_.end()) return;
  TableRenderer(this->table(), origins_, clock).copy_sources(table.data() + at.data.at);
}

void TableWriter::write_files(std::span<std::byte> files) const {
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    if (sources_[i].form != Source::Form::file || sources_[i].is_mask) continue;
    const FileBytes file = origins_[i].file;
    void* to = files.data() + sources_[i].file.at;
    if (to != file.data()) std::memcpy(to, file.data(), file.size());
  }
}

}  // namespace pinfeed::vision::detail
