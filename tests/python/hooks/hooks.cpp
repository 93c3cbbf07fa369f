// What only tests need of the Python module. A build with tests adds it.

#include <optional>

#include <pinfeed/detail/batch_table.hpp>
#include <pinfeed/detail/host_kernels.hpp>
#include <pinfeed/detail/mix_draws.hpp>
#include <pinfeed/detail/png_checks.hpp>
#include <pinfeed/detail/simulated_gpu.hpp>
#include <pinfeed/detail/simulated_video.hpp>
#include <pinfeed/tensor.hpp>

#include "bytes.hpp"

namespace pinfeed::python {
namespace {

/// Until close(), the core's GPUs are made of host memory and threads.
class SimulatedGpu {
 public:
  explicit SimulatedGpu(int count) : gpus_(detail::SimulationOptions{.count = count}) {}

  nb::bytearray read(const Tensor& field) const {
    gpus_.value().driver().synchronize(Stream{});
    return nb::bytearray(field.raw_data(), field.size_bytes());
  }

  void close() { gpus_.reset(); }

 private:
  std::optional<detail::SimulatedGpus> gpus_;
};

/// The draws of Rng(seed) after a fork by each key, to give to a reference.
nb::tuple draws_of_mixing(double mixup_alpha, double cutmix_alpha, double probability,
                          double switch_probability, int height, int width, std::uint64_t seed,
                          const std::vector<std::uint64_t>& keys) {
  Rng rng(seed);
  for (const std::uint64_t key : keys) rng = rng.fork(key);
  const auto draws = vision::detail::draw_mix(
      {mixup_alpha, cutmix_alpha, 1, 0, probability, switch_probability}, {height, width}, rng);
  constexpr std::array kKinds{"none", "mixup", "cutmix"};
  return nb::make_tuple(kKinds.at(static_cast<std::size_t>(draws.kind)), draws.lambda,
                        draws.centre_x, draws.centre_y);
}

}  // namespace

void bind_test_hooks(nb::module_& module) {
  vision::detail::simulate_image_kernels();
  video::detail::simulate_video_hardware();
  module.def("render_by_host_kernels",
             [](vision::detail::BatchTable& table, const std::vector<std::uintptr_t>& addresses) {
               return vision::detail::render_by_host_kernels(table.writer(), memory_at(addresses));
             });
  module.def("count_png_checks", &vision::detail::count_png_checks);
  module.def("draws_of_mixing", &draws_of_mixing);
  nb::class_<SimulatedGpu>(module, "SimulatedGpu")
      .def(nb::init<int>(), "count"_a = 1)
      .def("read", &SimulatedGpu::read)
      .def("close", &SimulatedGpu::close);
}

}  // namespace pinfeed::python
