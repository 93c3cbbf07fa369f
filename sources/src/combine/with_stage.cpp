#include <pinfeed/combine.hpp>

#include <pinfeed/detail/dataset_wrapper.hpp>

namespace pinfeed {
namespace {

class WithAddedStage : public sources::DatasetWrapper {
 public:
  WithAddedStage(AnyDataset dataset, DeviceStage stage)
      : DatasetWrapper(std::move(dataset)), stage_(std::move(stage)) {}

  std::vector<DeviceStage> device_stages() const {
    std::vector<DeviceStage> stages = DatasetWrapper::device_stages();
    stages.push_back(stage_);
    return stages;
  }

 private:
  DeviceStage stage_;
};

}  // namespace

AnyDataset with_stage(AnyDataset dataset, DeviceStage stage) {
  return WithAddedStage(std::move(dataset), std::move(stage));
}

}  // namespace pinfeed
