// Listing, orders and array rows. Its files are made in $TMPDIR, best a tmpfs, and removed.
// With PINFEED_PEER set to a command, that is run on each listed folder, for comparison.

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <numeric>

#include <pinfeed/pinfeed.hpp>

namespace {

namespace fs = std::filesystem;
namespace pf = pinfeed;

constexpr std::size_t kImageNetFiles = 1'281'167;

class Scratch {
 public:
  Scratch() : path_((fs::temp_directory_path() / "pinfeed-bench-XXXXXX").string()) {
    if (mkdtemp(path_.data()) == nullptr) throw pf::Error("cannot create " + path_);
  }
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

/// Empty files with names like ImageNet's, made in no order.
void make_class_folders(const std::string& root, std::size_t count) {
  const pf::Order order = pf::shuffled_sampler()->order({count});
  for (std::size_t i = 0; i < count; ++i) {
    const std::string name = fmt::format("n{:08}", i * 1000 / count);
    if (i == 0 || i * 1000 / count != (i - 1) * 1000 / count)
      fs::create_directory(fs::path(root) / name);
    if (!std::ofstream(fmt::format("{0}/{1}/{1}_{2}.JPEG", root, name, order.index_at(i)))) {
      throw pf::Error("cannot create files in " + root);
    }
  }
}

void list_class_folders(benchmark::State& state) {
  const Scratch scratch;
  const auto count = static_cast<std::size_t>(state.range(0));
  make_class_folders(scratch.path(), count);
  for ([[maybe_unused]] auto round : state) {
    const pf::FileList files = pf::FileList::scan_classes(scratch.path());
    state.counters["bytes_a_file"] =
        static_cast<double>(files.memory_bytes()) / static_cast<double>(files.size());
  }
  state.SetItemsProcessed(state.iterations() * state.range(0));
  const char* peer = std::getenv("PINFEED_PEER");
  if (peer != nullptr && std::system(fmt::format("{} '{}'", peer, scratch.path()).c_str()) != 0) {
    state.SkipWithError("the peer failed");
  }
}
BENCHMARK(list_class_folders)
    ->Arg(kImageNetFiles / 10)
    ->Arg(kImageNetFiles)
    ->Iterations(5)
    ->Unit(benchmark::kMillisecond)
    ->MeasureProcessCPUTime()
    ->UseRealTime();

void order(benchmark::State& state, const std::function<std::shared_ptr<pf::Sampler>()>& make) {
  const std::shared_ptr<pf::Sampler> sampler = make();
  std::uint64_t seed = 0;
  while (state.KeepRunningBatch(kImageNetFiles)) {
    const pf::Order epoch = sampler->order({kImageNetFiles, 0, pf::Rng(++seed), 256});
    for (std::size_t i = 0; i < epoch.size; ++i) benchmark::DoNotOptimize(epoch.index_at(i));
  }
}

template <class T>
std::vector<T> rising() {
  std::vector<T> values(kImageNetFiles);
  std::iota(values.begin(), values.end(), 1);
  return values;
}

BENCHMARK_CAPTURE(order, shuffled, pf::shuffled_sampler);
BENCHMARK_CAPTURE(order, weighted, [] { return pf::weighted_sampler(rising<double>()); });
BENCHMARK_CAPTURE(order, weighted_without_replacement,
                  [] { return pf::weighted_sampler(rising<double>(), 0, false); });
BENCHMARK_CAPTURE(order, bucketed, [] { return pf::bucketed_sampler(rising<std::size_t>()); });

constexpr std::size_t kArrayBytes = std::size_t{256} << 20;
constexpr std::size_t kLargeRowBytes = std::size_t{512} << 10;

/// Arguments: bytes a row, rows a batch, whether to shuffle. The time is a row's, loader included.
void array_rows(benchmark::State& state) {
  const Scratch scratch;
  const auto row_bytes = static_cast<std::size_t>(state.range(0));
  const std::string file = scratch.path() + "/rows.npy";
  std::ofstream(file) << std::string("\x93NUMPY\x01\x00\x76\x00", 10)
                      << fmt::format(
                             "{:117}\n",
                             fmt::format(
                                 "{{'descr': '|u1', 'fortran_order': False, 'shape': ({}, {})}}",
                                 kArrayBytes / row_bytes, row_bytes))
                      << std::string(kArrayBytes, 'x');
  pf::DataLoader loader(pf::open_array(file),
                        {.batch_size = static_cast<std::size_t>(state.range(1)),
                         .shuffle = state.range(2) != 0,
                         .num_workers = 0});
  const auto run_epoch = [&] {
    for (const pf::Batch& batch : loader.epoch(loader.current_epoch()))
      benchmark::DoNotOptimize(batch.size());
  };
  run_epoch();
  while (state.KeepRunningBatch(static_cast<benchmark::IterationCount>(kArrayBytes / row_bytes)))
    run_epoch();
  state.SetBytesProcessed(state.iterations() * state.range(0));
}
BENCHMARK(array_rows)->Args({64, 4096, 0})->Args({64, 4096, 1})->Args({kLargeRowBytes, 32, 1});

/// What the large rows are held against: the same copies, into as much memory as the ring has.
void plain_memcpy(benchmark::State& state) {
  const std::string from(kArrayBytes, 'x');
  std::string to(kLargeRowBytes * 32 * 3, 'y');
  std::size_t at = 0;
  for ([[maybe_unused]] auto round : state) {
    std::memcpy(&to[at % to.size()], &from[at % from.size()], kLargeRowBytes);
    benchmark::DoNotOptimize(to.data());
    at += kLargeRowBytes;
  }
  state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(kLargeRowBytes));
}
BENCHMARK(plain_memcpy);

}  // namespace
