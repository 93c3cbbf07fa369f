#include <pinfeed/batch.hpp>

#include <algorithm>

#include "batch/fields.hpp"

namespace pinfeed {

const Tensor& Batch::operator[](std::string_view name) const {
  for (const Tensor& field : fields_) {
    if (field.name() == name) return field;
  }
  detail::throw_unknown_field(
      name, detail::list_names(fields_, [](const Tensor& field) { return field.name(); }));
}

std::vector<Tensor> Batch::list(std::string_view name) const {
  if (size() == 0) return {};
  // They follow each other.
  const Tensor* first = &(*this)[detail::list_row_name(name, 0)];
  return {first, first + size()};
}

bool Batch::contains(std::string_view name) const noexcept {
  return std::any_of(fields_.begin(), fields_.end(),
                     [&](const Tensor& field) { return field.name() == name; });
}

void Batch::record_stream(Stream stream) const {
  for (const Tensor& field : fields_) field.record_stream(stream);
}

}  // namespace pinfeed
