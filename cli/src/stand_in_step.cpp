#include "stand_in_step.hpp"

#include <chrono>
#include <thread>

#include "occupy_gpu.hpp"

namespace pinfeed::cli {

void StandInStep::declare(Flags& flags) {
  const auto take = [this](const std::string& text) {
    constexpr double kMostMilliseconds = 60'000;
    milliseconds = parse_number<double>(text);
    if (milliseconds > kMostMilliseconds) throw UsageError("expected at most 60000, not " + text);
  };
  flags.custom("--step-ms", "T", take, "A stand-in training step of this many milliseconds");
}

std::function<void(const Batch&)> StandInStep::make() const {
  if (milliseconds == 0) return nullptr;
  return [length = milliseconds](const Batch& batch) {
    if (const Device device = batch.fields().front().device(); device.is_cuda()) {
      occupy_gpu(device, length);
    } else {
      std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(length));
    }
  };
}

}  // namespace pinfeed::cli
