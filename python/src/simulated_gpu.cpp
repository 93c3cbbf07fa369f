#include <optional>

#include <pinfeed/detail/simulated_gpu.hpp>
#include <pinfeed/tensor.hpp>

#include "bindings.hpp"

namespace pinfeed::python {
namespace {

/// For tests: until close(), the core's "cuda:0" is made of host memory and threads.
class SimulatedGpu {
 public:
  nb::bytearray read(const Tensor& field) const {
    gpus_.value().driver().synchronize(Stream{});
    return nb::bytearray(field.raw_data(), field.size_bytes());
  }

  void close() { gpus_.reset(); }

 private:
  std::optional<detail::SimulatedGpus> gpus_{std::in_place};
};

}  // namespace

void bind_simulated_gpu(nb::module_& module) {
  nb::class_<SimulatedGpu>(module, "SimulatedGpu")
      .def(nb::init<>())
      .def("read", &SimulatedGpu::read)
      .def("close", &SimulatedGpu::close);
}

}  // namespace pinfeed::python
