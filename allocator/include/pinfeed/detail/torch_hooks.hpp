#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace pinfeed::detail {

/// The addresses of the functions behind PyTorch's pluggable allocator. Those that it has a setter
/// for bear the setter's name. pluggable_allocator.cpp has their types, in this order.
std::vector<std::pair<std::string, std::uintptr_t>> torch_allocator_hooks();

}  // namespace pinfeed::detail
