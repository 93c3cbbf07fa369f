#pragma once

#include <pinfeed/detail/simulated_gpu.hpp>
#include <pinfeed/device_stage.hpp>

namespace pinfeed::vision::detail::gpu {

/// A batch on a simulated GPU with nothing left in its queue, so that host code can work on it.
class SettledBatch final : public StageBatch {
 public:
  SettledBatch(StageBatch& batch, pinfeed::detail::Driver& driver)
      : batch_(batch), driver_(driver) {
    settled(0);
  }

  std::size_t size() const override { return batch_.size(); }
  std::int64_t epoch() const override { return batch_.epoch(); }
  Device device() const override { return batch_.device(); }
  Stream stream() const override { return batch_.stream(); }
  const Tensor& input(std::string_view name) const override { return batch_.input(name); }
  const Tensor& output(std::string_view name) const override { return batch_.output(name); }
  std::span<const std::byte> host_input(std::string_view name) const override {
    return batch_.host_input(name);
  }
  StagedRow row(std::string_view name, std::size_t row) const override {
    return batch_.row(name, row);
  }
  void* scratch(std::size_t bytes) override { return settled(batch_.scratch(bytes)); }
  void* upload(std::span<const std::byte> bytes) override { return settled(batch_.upload(bytes)); }
  std::uint32_t* rejections() override { return settled(batch_.rejections()); }
  Rng rng(std::size_t row) const override { return batch_.rng(row); }
  void count_decoded(const DecodeCounts& counts) override { batch_.count_decoded(counts); }

 private:
  template <class T>
  T settled(T value) {
    driver_.synchronize(stream());
    return value;
  }

  StageBatch& batch_;
  pinfeed::detail::Driver& driver_;
};

/// On a simulated GPU the stage runs the host build of its kernels. A real one sees no change.
inline DeviceStage also_for_simulated_gpus(DeviceStage stage) {
  stage.run = [real = stage.run, host = stage.run_on_cpu](StageBatch& batch) {
    pinfeed::detail::Driver& driver = pinfeed::detail::gpu(batch.device())->driver();
    if (dynamic_cast<pinfeed::detail::SimulatedDriver*>(&driver) == nullptr) return real(batch);
    SettledBatch settled(batch, driver);
    host(settled);
  };
  return stage;
}

}  // namespace pinfeed::vision::detail::gpu
