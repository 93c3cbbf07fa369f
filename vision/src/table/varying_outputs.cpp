#include "table/varying_outputs.hpp"

#include <oneapi/tbb/parallel_for.h>

#include <pinfeed/detail/list_rows.hpp>
#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/parallel_scope.hpp>

#include "table/padding.hpp"

namespace pinfeed::vision::detail {

void place_output(TableWriter& table, const ViewFormat& output, Placement image) {
  image.tensor = table.add_tensor(pixel_count(size_of_rect(image.part)) * image.channels *
                                  image.element_bytes);
  if (output.varies()) {
    const std::array<std::uint8_t, 4> fill{output.fill};
    table.place({.content = Content::constant,
                 .element_bytes = image.element_bytes,
                 .part = {0, 0, 1, 1},
                 .tensor = image.tensor,
                 .values = table.add_data<std::uint8_t>(fill)});
    image.layer = 1;
  }
  table.place(image);
}

VaryingOutputs::VaryingOutputs(StageBatch& batch, std::span<const ViewFormat> outputs,
                               const std::string& table)
    : formats_(outputs), outputs_(outputs.size()) {
  for (std::size_t row = 0; row < batch.size(); ++row) {
    const std::span<const std::byte> bytes = batch.row(table, row).host;
    tables_.push_back(bytes.empty() ? ImageTable() : ImageTable::in(bytes));
    read_sizes(row);
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) allocate(batch, outputs[i], outputs_[i]);
}

void VaryingOutputs::read_sizes(std::size_t row) {
  bool fits = tables_[row].tensor_sizes.size() == formats_.size();
  for (const Placement& place : tables_[row].placements) {
    if (!fits || place.content == Content::constant) continue;
    const ViewFormat& format = formats_[place.tensor];
    const Size size = size_of_rect(place.part);
    fits = place.channels == format.channels &&
           std::cmp_equal(place.element_bytes, size_of(format.dtype)) &&
           (place.layer > 0) == format.varies() &&
           (format.varies() || size == Size(format.height, format.width));
    outputs_[place.tensor].rooms.push_back(size);
  }
  if (fits) return;
  pinfeed::detail::fail(
      "row {} of the batch has no image that fits the field \"{}\". Load every sample with the "
      "pipeline that the schema came from.",
      row, formats_.front().field);
}

void VaryingOutputs::allocate(StageBatch& batch, const ViewFormat& format, Output& output) {
  if (format.collate == Collate::list) {
    for (const Size size : output.rooms) {
      const Tensor tensor =
          batch.add_output(pinfeed::detail::list_row_name(format.field, output.memory.size()),
                           format.dtype, format.shape_for(size));
      output.memory.push_back(static_cast<std::byte*>(tensor.raw_data()));
    }
    return;
  }
  const auto padded = [&](int Size::*side) {
    const int longest = std::ranges::max(output.rooms, {}, side).*side;
    return divide_up(longest, format.size_divisible) * format.size_divisible;
  };
  const Size room(padded(&Size::height), padded(&Size::width));
  check_room(room);
  Shape shape = format.shape_for(room);
  shape.insert(shape.begin(), std::ssize(output.rooms));
  const Tensor tensor = format.varies() ? batch.add_output(format.field, format.dtype, shape)
                                        : batch.output(format.field);
  std::ranges::fill(output.rooms, room);
  for (std::size_t row = 0; row < batch.size(); ++row) {
    output.memory.push_back(static_cast<std::byte*>(tensor.raw_data()) +
                            row * (tensor.size_bytes() / batch.size()));
  }
}

VaryingOutputs::Row VaryingOutputs::row(std::size_t number) const {
  Row row;
  for (const Output& output : outputs_) row.tensors.push_back(output.memory[number]);
  std::vector<Extent> fills(outputs_.size());
  for (Placement place : tables_[number].placements) {
    // Nothing overlaps any more, so one launch does.
    place.layer = 0;
    if (place.content == Content::constant) {
      fills[place.tensor] = place.values;
    } else {
      pad_placement(place, outputs_[place.tensor].rooms[number], fills[place.tensor],
                    row.placements);
    }
  }
  return row;
}

void VaryingOutputs::place_on_cpu() const {
  const auto place_row = [this](std::size_t number) {
    ImageTable table = tables_[number];
    std::vector<Origin> origins;
    for (const Source& source : table.sources)
      origins.push_back({.pixels = source.picture(table.data.data() + source.pixels.at)});
    const Row moved = row(number);
    table.placements = moved.placements;
    TableRenderer(table, origins).place(moved.tensors);
  };
  // The caller is the training loop, which waits. So many pixels pay for a thread's start, and more
  // threads would only share the memory's bandwidth.
  constexpr std::size_t kPixelsForAThread = 1 << 20;
  constexpr std::size_t kMostThreads = 8;
  std::size_t pixels = 0;
  for (const Output& output : outputs_) {
    for (const Size room : output.rooms) pixels += pixel_count(room);
  }
  const std::size_t threads = std::min({pixels / kPixelsForAThread, tables_.size(), kMostThreads});
  if (threads < 2) {
    for (std::size_t number = 0; number < tables_.size(); ++number) place_row(number);
    return;
  }
  pinfeed::detail::run_in_parallel_scope(static_cast<int>(threads), [&] {
    tbb::parallel_for(std::size_t{0}, tables_.size(), place_row);
  });
}

}  // namespace pinfeed::vision::detail
