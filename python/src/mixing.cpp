#include <pinfeed/vision/mixing.hpp>

#include "bindings.hpp"

namespace pinfeed::python {

void bind_mixing(nb::module_& module) {
  module.def("with_mixing", [](const AnyDataset& dataset, double mixup_alpha, double cutmix_alpha,
                               std::int64_t classes, double label_smoothing, double probability,
                               double switch_probability, const std::string& pairing,
                               const std::string& image_field, const std::string& label_field) {
    const auto chosen = choose<vision::Pairing>("pairing", pairing, {"torchvision", "timm"});
    return vision::with_mixing(dataset,
                               {mixup_alpha, cutmix_alpha, classes, label_smoothing, probability,
                                switch_probability, chosen, image_field, label_field});
  });
}

}  // namespace pinfeed::python
