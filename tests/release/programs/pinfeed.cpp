// Run in data/.

#include <pinfeed/dlpack.hpp>
#include <pinfeed/pinfeed.hpp>
#include <pinfeed/vision.hpp>

#include "check.hpp"

namespace pf = pinfeed;

int main() {
  pf::DataLoader loader(pf::vision::ImageFolder("photos", pf::vision::eval_transform(8)), {12});
  for (const pf::Batch& batch : loader.epoch(0)) {
    DLManagedTensor* const shared = pf::to_dlpack(batch["image"]);
    CHECK(shared->dl_tensor.data == batch["image"].raw_data() && shared->dl_tensor.shape[3] == 8);
    shared->deleter(shared);
  }
  CHECK(loader.stats().batches == 1);
}
