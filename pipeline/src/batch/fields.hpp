#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include <pinfeed/detail/list_rows.hpp>
#include <pinfeed/device_stage.hpp>
#include <pinfeed/error.hpp>
#include <pinfeed/schema.hpp>

namespace pinfeed::detail {

inline constexpr std::string_view kIndexField = "index";
inline constexpr std::string_view kValidField = "valid";

/// A mistake in the program rather than in the data, which skipping a sample cannot get round.
class FieldError : public Error {
 public:
  using Error::Error;
};

[[noreturn]] void throw_unknown_field(std::string_view name, const std::string& known_names);
[[noreturn]] void throw_wrong_dtype(std::string_view name, DType actual, DType asked);

/// "a, b, c", from whatever `name_of_item` gives for each item.
template <class Items, class NameOf>
std::string list_names(const Items& items, NameOf name_of_item) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + name_of_item(item);
  return text;
}

/// The bytes of one row, or of one step of its length if that is variable.
std::size_t unit_bytes(const Field& field);

std::size_t array_bytes(DType dtype, const Shape& shape);

/// Whether a stage's output is one that the stage adds itself.
bool has_variable_side(const Field& field);

/// `shape` with `first` before it.
Shape prepend(std::size_t first, std::span<const std::int64_t> shape);

/// The field that tells where the rows of a variable-length one end.
std::string extent_field_name(const Field& field);

bool is_consumed(std::string_view name, std::span<const DeviceStage> stages);

/// The fields of a delivered batch. Throws Error for a schema or stages that cannot work.
Schema batch_schema(const Schema& written, std::span<const DeviceStage> stages, Device device,
                    bool has_valid_field);

}  // namespace pinfeed::detail
