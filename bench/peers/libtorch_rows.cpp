// libtorch's DataLoader on shuffled rows in memory. Prints a line of JSON for each worker count.

#include <ATen/Parallel.h>
#include <torch/data/dataloader.h>
#include <torch/data/datasets/map.h>
#include <torch/data/datasets/tensor.h>
#include <torch/data/samplers/random.h>
#include <torch/data/transforms/stack.h>

#include <chrono>
#include <cstdio>
#include <string>

namespace {

/// Leaves out the shuffle and the first batches, which fill the queue.
double rows_per_second(const torch::Tensor& rows, std::size_t batch_size, std::size_t workers) {
  namespace data = torch::data;
  auto loader = data::make_data_loader<data::samplers::RandomSampler>(
      data::datasets::TensorDataset(rows).map(data::transforms::Stack<data::TensorExample>()),
      data::DataLoaderOptions(batch_size).workers(workers));
  const std::size_t warm_up = 2 * workers + 2;
  std::size_t batches = 0;
  double timed_rows = 0;
  auto start = std::chrono::steady_clock::now();
  std::chrono::duration<double> elapsed{};
  for (const auto& batch : *loader) {
    if (++batches <= warm_up) {
      start = std::chrono::steady_clock::now();
      continue;
    }
    timed_rows += static_cast<double>(batch.data.size(0));
    elapsed = std::chrono::steady_clock::now() - start;
    if (elapsed.count() > 0.5 && batches >= 3 * warm_up) break;
  }
  return timed_rows / elapsed.count();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 5) {
    std::fprintf(stderr, "usage: %s ROWS ROW_BYTES BATCH_SIZE WORKERS...\n", argv[0]);
    return 2;
  }
  at::set_num_threads(1);
  const torch::Tensor rows = torch::ones({std::stol(argv[1]), std::stol(argv[2]) / 4});
  for (int i = 4; i < argc; ++i) {
    std::printf("{\"workers\": %s, \"rate\": %.0f}\n", argv[i],
                rows_per_second(rows, std::stoul(argv[3]), std::stoul(argv[i])));
  }
}
