#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace pinfeed::python {

/// The addresses of the functions behind PyTorch's pluggable allocator. Those that it has a setter
/// for bear the setter's name. integrations/pluggable_allocator.cpp has their types.
std::map<std::string, std::uintptr_t> torch_allocator_hooks();

}  // namespace pinfeed::python
