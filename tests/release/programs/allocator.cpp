// usage: release_allocator cpu|cuda FOLDER. Writes trace.csv and snapshot.json there.

#include <fstream>
#include <memory>
#include <string>

#include <pinfeed/allocator.hpp>

#include "check.hpp"

/// Stands in for a GPU while the result lives.
std::shared_ptr<void> simulate_gpu();

namespace {

namespace pf = pinfeed;
using Snapshot = pf::MemorySnapshot;
constexpr pf::Device kGpu = pf::Device::cuda(0);

void record_history(const std::string& folder) {
  pf::record_memory_history(kGpu, 100);
  const Snapshot before = pf::memory_snapshot(kGpu);
  const pf::MemoryTag tag("weights");
  const pf::DeviceBuffer kept(3 << 20, kGpu, pf::Stream{});
  kept.record_stream(nullptr);
  CHECK(kept.data() != nullptr && kept.size_bytes() == 3 << 20 && kept.device() == kGpu);
  for (const std::size_t bytes : {1000, 5 << 20, 70000}) {
    const pf::MemoryTag inner("a \"step\", of many");
    const pf::DeviceBuffer passing(bytes, kGpu);
    pf::mark_step(kGpu);
  }
  const Snapshot after = pf::memory_snapshot();
  CHECK(pf::diff(before, after).at(0).bytes == 3 << 20 && after.by_tag().at(0).tag == "weights");
  std::ofstream(folder + "/trace.csv") << after.to_csv();
  std::ofstream(folder + "/snapshot.json") << after.to_json();
}

}  // namespace

int main(int argc, char** argv) {
  CHECK(argc == 3);
  const auto simulation = std::string(argv[1]) == "cpu" ? simulate_gpu() : nullptr;
  record_history(argv[2]);
}
