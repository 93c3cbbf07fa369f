#include <pinfeed/detail/mix_draws.hpp>

#include "bindings.hpp"

namespace pinfeed::python {
namespace {

void make_mixing(vision::Mixing* self, double mixup_alpha, double cutmix_alpha,
                 std::int64_t classes, double label_smoothing, double probability,
                 double switch_probability, const std::string& pairing,
                 const std::string& image_field, const std::string& label_field) {
  new (self) vision::Mixing{mixup_alpha,
                            cutmix_alpha,
                            classes,
                            label_smoothing,
                            probability,
                            switch_probability,
                            choose<vision::Pairing>("pairing", pairing, {"torchvision", "timm"}),
                            image_field,
                            label_field};
}

/// The draws of Rng(seed) after a fork by each key, so that tests can give them to a reference.
nb::tuple draws_of_mixing(const vision::Mixing& mixing, int height, int width, std::uint64_t seed,
                          const std::vector<std::uint64_t>& keys) {
  Rng rng(seed);
  for (const std::uint64_t key : keys) rng = rng.fork(key);
  const auto draws = vision::detail::draw_mix(mixing, {height, width}, rng);
  constexpr std::array kKinds{"none", "mixup", "cutmix"};
  return nb::make_tuple(kKinds.at(static_cast<std::size_t>(draws.kind)), draws.lambda,
                        draws.centre_x, draws.centre_y);
}

}  // namespace

void bind_mixing(nb::module_& module) {
  nb::class_<vision::Mixing>(module, "Mixing")
      .def("__init__", &make_mixing, "mixup_alpha"_a, "cutmix_alpha"_a, "classes"_a,
           "label_smoothing"_a, "probability"_a, "switch_probability"_a, "pairing"_a,
           "image_field"_a, "label_field"_a)
      .def("apply", [](const vision::Mixing& self,
                       const AnyDataset& dataset) { return vision::with_mixing(dataset, self); })
      .def("draw", &draws_of_mixing);
}

}  // namespace pinfeed::python
