#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace pinfeed::detail {

/// The name of one tensor of a field with Collate::list.
inline std::string list_row_name(std::string_view field, std::size_t row) {
  return std::string(field) + '[' + std::to_string(row) + ']';
}

}  // namespace pinfeed::detail
