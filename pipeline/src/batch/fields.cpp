#include "batch/fields.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <pinfeed/detail/text.hpp>

namespace pinfeed::detail {
namespace {

/// More than any machine has, and small enough that times a batch size it does not overflow.
constexpr std::size_t kLargestRowBytes = std::size_t{1} << 40;

auto find_field(Schema& schema, std::string_view name) {
  return std::find_if(schema.begin(), schema.end(),
                      [&](const Field& field) { return field.name == name; });
}

void check_shape(const Field& field) {
  std::size_t bytes = size_of(field.dtype);
  for (std::size_t axis = field.is_variable() ? 1 : 0; axis < field.shape.size(); ++axis) {
    if (field.shape[axis] < 0) {
      throw Error(fmt::format(
          "field \"{}\" has the size {} in dimension {}. Sizes are 0 or more, and only the first "
          "may be pf::variable.",
          printable(field.name), field.shape[axis], axis));
    }
    if (__builtin_mul_overflow(bytes, field.shape[axis], &bytes) || bytes > kLargestRowBytes) {
      throw Error(fmt::format("one row of field \"{}\" would take over {}. Check its shape.",
                              printable(field.name), format_bytes(kLargestRowBytes)));
    }
  }
}

void check_pad_value(const Field& field) {
  if (field.dtype >= DType::float16 || field.dtype == DType::boolean) return;
  const bool is_signed = name_of(field.dtype).starts_with("int");
  const double end =
      std::ldexp(1.0, static_cast<int>(8 * size_of(field.dtype)) - (is_signed ? 1 : 0));
  const double value = field.pad_value;
  if (value == std::floor(value) && value < end && value >= (is_signed ? -end : 0)) return;
  throw Error(fmt::format("field \"{}\" has the pad_value {}, which its dtype {} cannot hold.",
                          printable(field.name), value, name_of(field.dtype)));
}

void add_field(Schema& schema, const Field& field) {
  if (field.name.empty()) throw Error("a field of the schema has no name. Give it one.");
  if (find_field(schema, field.name) != schema.end()) {
    throw Error(fmt::format(
        "a batch would have two fields named \"{}\". Rename yours: the loader adds \"index\", "
        "\"valid\" when skipping, and NAME_lengths or NAME_offsets for a variable-length field.",
        printable(field.name)));
  }
  check_shape(field);
  check_pad_value(field);
  schema.push_back(field);
}

void apply_stage(Schema& schema, const DeviceStage& stage, Device device) {
  const std::string name = printable(stage.name);
  if (!(device.is_cuda() ? stage.run : stage.run_on_cpu)) {
    throw Error(
        fmt::format("device stage \"{}\" cannot run on {}. Set its {}, or choose another device.",
                    name, device.name(), device.is_cuda() ? "run" : "run_on_cpu"));
  }
  const auto check_not_ours = [&](const std::string& field) {
    if (field != kIndexField) return;
    throw Error(fmt::format("device stage \"{}\" cannot replace the loader's \"index\".", name));
  };
  for (const std::string& consumed : stage.consumes) {
    check_not_ours(consumed);
    const auto found = find_field(schema, consumed);
    if (found == schema.end()) {
      throw_unknown_field(consumed, list_names(schema, [](const Field& f) { return f.name; }));
    }
    schema.erase(found);
  }
  for (const Field& output : stage.outputs) {
    check_not_ours(output.name);
    std::erase_if(schema, [&](const Field& field) { return field.name == output.name; });
    Field least = output;
    std::ranges::replace(least.shape, variable, 1);
    add_field(schema, least);
    schema.back() = output;
  }
}

}  // namespace

void throw_unknown_field(std::string_view name, const std::string& known_names) {
  throw FieldError(fmt::format("there is no field \"{}\". The fields are: {}.", printable(name),
                               printable(known_names)));
}

void throw_wrong_dtype(std::string_view name, DType actual, DType asked) {
  throw FieldError(fmt::format("field \"{}\" has the dtype {}, but was asked for as {}.",
                               printable(name), name_of(actual), name_of(asked)));
}

std::size_t unit_bytes(const Field& field) {
  std::size_t bytes = size_of(field.dtype);
  for (const std::int64_t size : std::span(field.shape).subspan(field.is_variable() ? 1 : 0)) {
    bytes *= static_cast<std::size_t>(size);
  }
  return bytes;
}

std::size_t array_bytes(DType dtype, const Shape& shape) {
  std::size_t size_bytes = size_of(dtype);
  for (const std::int64_t size : shape) size_bytes *= static_cast<std::size_t>(size);
  return size_bytes;
}

bool has_variable_side(const Field& field) {
  return std::ranges::find(field.shape, variable) != field.shape.end();
}

Shape prepend(std::size_t first, std::span<const std::int64_t> shape) {
  Shape result(shape.size() + 1, static_cast<std::int64_t>(first));
  std::copy(shape.begin(), shape.end(), result.begin() + 1);
  return result;
}

std::string extent_field_name(const Field& field) {
  return field.name + (field.collate == Collate::pad ? "_lengths" : "_offsets");
}

bool is_consumed(std::string_view name, std::span<const DeviceStage> stages) {
  return std::any_of(stages.begin(), stages.end(), [&](const DeviceStage& stage) {
    return std::find(stage.consumes.begin(), stage.consumes.end(), name) != stage.consumes.end();
  });
}

Schema batch_schema(const Schema& written, std::span<const DeviceStage> stages, Device device,
                    bool has_valid_field) {
  if (written.empty()) throw Error("the data set's schema has no fields. Give it at least one.");
  Schema schema;
  for (const Field& field : written) {
    add_field(schema, field);
    if (field.is_variable() && field.collate != Collate::list && !is_consumed(field.name, stages)) {
      add_field(schema, {extent_field_name(field), DType::int64});
    }
  }
  add_field(schema, {std::string(kIndexField), DType::int64});
  if (has_valid_field) add_field(schema, {std::string(kValidField), DType::boolean});
  for (const DeviceStage& stage : stages) apply_stage(schema, stage, device);
  return schema;
}

}  // namespace pinfeed::detail
