#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace pinfeed::detail {

/// Stands for a tag's name. 0 is no tag.
using TagId = std::uint32_t;

inline thread_local TagId current_tag = 0;

TagId intern_tag(std::string_view name);
/// Valid until the process ends.
const std::string& tag_name(TagId tag);

}  // namespace pinfeed::detail
