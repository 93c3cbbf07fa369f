// allocator_bench [--torch=PLUGIN] [TRACE.csv...] [Google Benchmark's flags]
// Without a GPU it times our allocator alone, on a simulated one.

#include <benchmark/benchmark.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <optional>
#include <random>
#include <string>

#include <pinfeed/detail/simulated_gpu.hpp>
#include <pinfeed/detail/trace.hpp>

#include "peers/peers.hpp"

namespace pinfeed::bench_allocator {
namespace {

detail::CachingAllocator* our_allocator = nullptr;

Contender our_contender() {
  our_allocator = &detail::gpu(Device::cuda())->allocator();
  return {.name = "pinfeed",
          .allocate = [](std::size_t bytes) { return our_allocator->allocate(bytes, nullptr); },
          .deallocate = [](void* memory) { our_allocator->deallocate(memory); },
          .reset =
              [] {
                our_allocator->empty_cache();
                our_allocator->reset_peak_stats();
              },
          .peak_reserved_bytes = [] { return our_allocator->stats().reserved_bytes.all.peak; },
          .driver_calls =
              [] {
                const MemoryStats stats = our_allocator->stats();
                return stats.num_device_alloc + stats.num_device_free;
              }};
}

Contender torch_contender(const std::string& plugin_path) {
  void* const plugin = dlopen(plugin_path.c_str(), RTLD_NOW);
  const auto find = [&]<class Function>(const char* name, Function& function) {
    function = reinterpret_cast<Function>(plugin != nullptr ? dlsym(plugin, name) : nullptr);
    if (function == nullptr) throw Error(dlerror());
  };
  Contender torch{"PyTorch", nullptr, nullptr, nullptr};
  find("plugin_allocate", torch.allocate);
  find("plugin_deallocate", torch.deallocate);
  find("plugin_reset", torch.reset);
  find("plugin_peak_reserved_bytes", torch.peak_reserved_bytes);
  find("plugin_driver_calls", torch.driver_calls);
  torch.reset();
  return torch;
}

void report_time_per_operation(benchmark::State& state, std::size_t operations_per_iteration) {
  state.counters["per_op"] = {
      static_cast<double>(operations_per_iteration),
      benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert};
}

/// Frees at its end what the trace leaves live, so that it can be repeated. Returns the peak
/// request.
std::size_t close_trace(detail::Trace& trace) {
  std::vector<bool> live(trace.blocks.size());
  std::size_t bytes = 0;
  std::size_t peak = 0;
  for (const auto [block, allocates] : trace.operations) {
    live[block] = allocates;
    bytes = allocates ? bytes + trace.blocks[block].bytes : bytes - trace.blocks[block].bytes;
    peak = std::max(peak, bytes);
  }
  for (std::uint32_t block = 0; block < live.size(); ++block) {
    if (live[block]) trace.operations.push_back({block, false});
  }
  return peak;
}

void warm_replay(benchmark::State& state, const Contender& contender, detail::Trace trace) {
  const std::size_t peak_requested = close_trace(trace);
  std::vector<void*> pointers(trace.blocks.size());
  const auto run = [&] {
    for (const auto [block, allocates] : trace.operations) {
      if (allocates) {
        pointers[block] = contender.allocate(trace.blocks[block].bytes);
      } else {
        contender.deallocate(pointers[block]);
      }
    }
  };
  if (contender.peak_reserved_bytes != nullptr) {
    run();
    state.counters["reserved_ratio"] =
        static_cast<double>(contender.peak_reserved_bytes()) / static_cast<double>(peak_requested);
    run();
  }
  const std::size_t calls_before = contender.driver_calls != nullptr ? contender.driver_calls() : 0;
  for ([[maybe_unused]] auto iteration : state) run();
  if (contender.driver_calls != nullptr) {
    state.counters["driver_calls"] = static_cast<double>(contender.driver_calls() - calls_before);
  }
  report_time_per_operation(state, trace.operations.size());
  contender.reset();
}

/// `count` live blocks of 512 B to 8 KiB, with a fifth as many gaps among them.
class Crowd {
 public:
  Crowd(const Contender& contender, std::size_t count) : contender_(contender) {
    while (blocks_.size() < count + count / 4) blocks_.push_back(allocate());
    std::shuffle(blocks_.begin(), blocks_.end(), random_);
    for (; blocks_.size() > count; blocks_.pop_back()) contender_.deallocate(blocks_.back());
  }
  Crowd(const Crowd&) = delete;
  Crowd& operator=(const Crowd&) = delete;
  ~Crowd() {
    for (void* const memory : blocks_) contender_.deallocate(memory);
    contender_.reset();
  }

  /// Frees one of the first `among` blocks, which lie all over the heap, and allocates another.
  void replace_one(std::size_t among) {
    void*& memory = blocks_[random_() * among >> 31];
    contender_.deallocate(memory);
    memory = allocate();
  }

 private:
  void* allocate() { return contender_.allocate(512 * (1 + (random_() >> 27))); }

  const Contender& contender_;
  std::minstd_rand random_{1};
  std::vector<void*> blocks_;
};

/// With `anywhere`, each free meets a block that no CPU cache holds. Otherwise 1,000 blocks come
/// and go while the others stay, as activations do among weights.
void churn(benchmark::State& state, const Contender& contender, bool anywhere) {
  const auto count = static_cast<std::size_t>(state.range(0));
  const std::size_t among = anywhere ? count : 1000;
  Crowd crowd(contender, count);
  for (int i = 0; i < 100'000; ++i) crowd.replace_one(among);
  for ([[maybe_unused]] auto iteration : state) crowd.replace_one(among);
  report_time_per_operation(state, 2);
}

void register_replays(const std::string& path, const std::vector<Contender>& contenders) {
  const detail::Trace trace = detail::read_trace(path);
  const std::string name = path.substr(path.rfind('/') + 1);
  for (const Contender& contender : contenders) {
    auto* const added = benchmark::RegisterBenchmark(
        ("replay/" + name + "/" + contender.name).c_str(), warm_replay, contender, trace);
    // A fixed count, since finding one would repeat the cold start several times.
    added->Iterations(contender.peak_reserved_bytes != nullptr ? 20 : 1)
        ->UseRealTime()
        ->Unit(benchmark::kMillisecond);
  }
}

void register_churn(const Contender& contender) {
  for (const bool anywhere : {false, true}) {
    const std::string name =
        std::string(anywhere ? "churn_anywhere/" : "churn_1000/") + contender.name;
    benchmark::RegisterBenchmark(name.c_str(), churn, contender, anywhere)
        ->RangeMultiplier(10)
        ->Range(1000, 1'000'000)
        ->Iterations(1'000'000)
        ->UseRealTime();
  }
}

void run_benchmarks(std::span<char*> arguments) {
  std::optional<detail::SimulatedGpus> simulation;
  if (cuda_device_count() == 0) {
    simulation.emplace(
        detail::SimulationOptions{.capacity_bytes = std::size_t{80} << 30, .backed = false});
  }
  benchmark::AddCustomContext("gpu", simulation ? "simulated" : "cuda:0");
  std::vector<Contender> contenders{our_contender()};
  std::vector<std::string> traces;
  for (const std::string argument : arguments) {
    if (argument.starts_with("--torch=")) {
      contenders.push_back(torch_contender(argument.substr(8)));
    } else {
      traces.push_back(argument);
    }
  }
  for (const Contender& contender : contenders) register_churn(contender);
  if (!simulation) {
    for (const Contender& contender : cuda_contenders()) contenders.push_back(contender);
  }
  for (const std::string& path : traces) register_replays(path, contenders);
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace pinfeed::bench_allocator

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  try {
    pinfeed::bench_allocator::run_benchmarks(
        std::span(argv, static_cast<std::size_t>(argc)).subspan(1));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
