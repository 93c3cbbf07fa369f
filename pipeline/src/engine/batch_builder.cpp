#include "engine/batch_builder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <pinfeed/detail/text.hpp>

#include "batch/fields.hpp"
#include "engine/collate.hpp"

namespace pinfeed::detail {
namespace {

template <class Items, class NameOf>
const auto& find_named(const Items& items, std::string_view name, NameOf name_of_item) {
  for (const auto& item : items) {
    if (name_of_item(item) == name) return item;
  }
  throw_unknown_field(name, list_names(items, name_of_item));
}

const std::string& tensor_name(const Tensor& tensor) { return tensor.name(); }
const std::string& part_name(const DenseField& part) { return part.name; }
const std::string& ragged_name(const RaggedField& part) { return part.field.name; }

}  // namespace

BatchBuilder::BatchBuilder(SlotContents contents, std::span<const DeviceStage> stages,
                           HostMemory& host_memory)
    : host_memory_(host_memory), stages_(stages), contents_(std::move(contents)) {}

void BatchBuilder::count_decoded(const DecodeCounts& counts) {
  for (const auto& [name, count] : kDecodeCounts) decoded_.*count += counts.*count;
}

void BatchBuilder::place_fields() {
  for (auto ragged = contents_.ragged.rbegin(); ragged != contents_.ragged.rend(); ++ragged) {
    if (is_consumed(ragged->field.name, stages_)) continue;
    const auto parts = collate(*ragged, host_memory_);
    contents_.dense.insert(contents_.dense.begin() + static_cast<std::ptrdiff_t>(ragged->position),
                           parts.begin(), parts.end());
  }
  for (const DenseField& part : contents_.dense) {
    auto [data, storage] = place(part);
    fields_.emplace_back(part.name, part.dtype, part.shape, data, std::move(storage));
  }
}

bool BatchBuilder::has_scattered_rows() const {
  return std::any_of(
      contents_.ragged.begin(), contents_.ragged.end(),
      [&](const RaggedField& part) { return is_consumed(part.field.name, stages_); });
}

Batch BatchBuilder::take_batch() {
  return BatchAccess::make(std::move(fields_), contents_.indices, contents_.skipped_rows);
}

Tensor BatchBuilder::add_output(std::string name, DType dtype, Shape shape) {
  auto [data, storage] = allocate_field(dtype, shape);
  return outputs_.emplace_back(std::move(name), dtype, std::move(shape), data, std::move(storage));
}

void BatchBuilder::begin_stage() {
  for (const Field& field : stages_[stage_number_].outputs) {
    if (!has_variable_side(field))
      add_output(field.name, field.dtype, prepend(size(), field.shape));
  }
}

void BatchBuilder::end_stage() {
  const DeviceStage& stage = stages_[stage_number_++];
  std::erase_if(fields_, [&](const Tensor& field) {
    return is_consumed(field.name(), {&stage, 1}) ||
           std::any_of(outputs_.begin(), outputs_.end(),
                       [&](const Tensor& output) { return output.name() == field.name(); });
  });
  fields_.insert(fields_.end(), outputs_.begin(), outputs_.end());
  outputs_.clear();
}

const Tensor& BatchBuilder::input(std::string_view name) const {
  return find_named(fields_, name, tensor_name);
}

const Tensor& BatchBuilder::output(std::string_view name) const {
  return find_named(outputs_, name, tensor_name);
}

std::span<const std::byte> BatchBuilder::host_input(std::string_view name) const {
  return find_named(contents_.dense, name, part_name).bytes;
}

StagedRow BatchBuilder::row(std::string_view name, std::size_t row) const {
  const ArenaBlock& block = find_named(contents_.ragged, name, ragged_name).rows.at(row);
  if (!is_consumed(name, stages_)) {
    throw FieldError(fmt::format(
        "field \"{}\" is gathered into the batch. Read it with input(), or list it in consumes.",
        printable(name)));
  }
  return {block.bytes, block.bytes.empty() ? nullptr : device_address(block)};
}

Rng BatchBuilder::rng(std::size_t row) const {
  // Counted from the last stage, so that a data set's stage that exists only on a GPU does not
  // change the draws of those after it.
  return contents_.stage_rng(row).fork(stages_.size() - stage_number_);
}

}  // namespace pinfeed::detail
