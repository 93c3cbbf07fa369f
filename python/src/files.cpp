#include <nanobind/stl/filesystem.h>

#include <pinfeed/detail/atomic_file.hpp>

#include "bindings.hpp"

namespace pinfeed::python {

void bind_files(nb::module_& module) {
  module.def("replace_file", [](const std::filesystem::path& path, const nb::bytes& content) {
    const std::string_view bytes(content.c_str(), content.size());
    const ReleasedGil released;
    storage::AtomicFile file(path, {.sync = true, .allow_special = true});
    file.write(bytes);
    file.commit();
  });
}

}  // namespace pinfeed::python
