#include <pinfeed/detail/content_hash.hpp>

#include "bindings.hpp"

namespace pinfeed::python {

void bind_hashing(nb::module_& module) {
  module.def("hash_bytes", [](const nb::bytes& bytes, std::uint64_t seed) {
    return detail::content_hash({bytes.c_str(), bytes.size()}, seed);
  });
  // NOLINTBEGIN(performance-no-int-to-ptr)
  module.def("hash_memory", [](std::uintptr_t address, std::size_t size_bytes) {
    return detail::content_hash({reinterpret_cast<const char*>(address), size_bytes}, 0);
  });
  module.def("fill_randomly", [](std::uintptr_t address, std::size_t bytes, std::uint64_t seed) {
    detail::fill_randomly({reinterpret_cast<std::byte*>(address), bytes}, seed);
  });
  // NOLINTEND(performance-no-int-to-ptr)
}

}  // namespace pinfeed::python
