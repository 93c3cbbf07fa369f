#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include <pinfeed/allocator.hpp>
#include <pinfeed/detail/torch_hooks.hpp>

#include "bindings.hpp"

namespace pinfeed::python {

void bind_memory(nb::module_& module) {
  module.def("cuda_device_count", &cuda_device_count, "0 without a driver, or without CUDA.");
  module.def("memory_stats", [](int gpu) { return memory_stats(Device::cuda(gpu)).to_map(); });
  module.def("memory_summary", [](int gpu) { return memory_summary(Device::cuda(gpu)); });
  module.def(
      "empty_cache", [](int gpu) { empty_cache(Device::cuda(gpu)); }, WithoutGil());
  module.def("reset_peak_stats", [](int gpu) { reset_peak_stats(Device::cuda(gpu)); });
  module.def("reset_accumulated_stats",
             [](int gpu) { reset_accumulated_stats(Device::cuda(gpu)); });
  module.def("memory_fraction", [](int gpu) {
    return allocator_settings(Device::cuda(gpu)).per_process_memory_fraction;
  });
  module.def("memory_snapshot",
             [](int gpu) { return memory_snapshot(Device::cuda(gpu)).to_json(); });
  module.def("record_memory_history",
             [](int gpu, std::size_t events) { record_memory_history(Device::cuda(gpu), events); });
  module.def("torch_allocator_hooks", &detail::torch_allocator_hooks);
}

}  // namespace pinfeed::python
