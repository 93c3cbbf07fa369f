#include "loader/datasets.hpp"

#include <algorithm>
#include <numeric>

namespace pinfeed::test {

void Counting::get(std::size_t index, Sample& out) const {
  if (before) before(index);
  const auto x = out.field<std::int32_t>("x");
  std::iota(x.data(), x.data() + x.size(), static_cast<std::int32_t>(index * 1000));
  out.field<std::uint64_t>("draw")[0] = out.rng()();
}

void Sentences::get(std::size_t index, Sample& out) const {
  const auto tokens = out.field<std::int32_t>("tokens", length(index));
  std::fill_n(tokens.data(), tokens.size(), static_cast<std::int32_t>(index + 1));
}

std::string contents_of(const Batch& batch) {
  std::string text;
  for (const Tensor& field : batch.fields()) {
    std::string bytes(field.size_bytes(), '\0');
    field.copy_to_host(std::as_writable_bytes(std::span(bytes)));
    text += field.name() + ::testing::PrintToString(field.shape()) + bytes;
  }
  return text;
}

std::vector<std::string> contents_of(Epoch epoch) {
  std::vector<std::string> batches;
  for (const Batch& batch : epoch) batches.push_back(contents_of(batch));
  return batches;
}

std::vector<std::int64_t> indices_of(Epoch epoch) {
  std::vector<std::int64_t> indices;
  for (const Batch& batch : epoch) {
    indices.insert(indices.end(), batch.indices().begin(), batch.indices().end());
  }
  return indices;
}

std::vector<std::int64_t> first_numbers(std::int64_t count) {
  std::vector<std::int64_t> numbers(static_cast<std::size_t>(count));
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

bool holds_its_samples(const Batch& batch) {
  const auto width = static_cast<std::size_t>(batch["x"].shape().at(1));
  std::vector<std::int32_t> expected(batch.size() * width);
  for (std::size_t row = 0; row < batch.size(); ++row) {
    std::int32_t* first = expected.data() + row * width;
    std::iota(first, first + width, static_cast<std::int32_t>(batch.indices()[row] * 1000));
  }
  return values_of<std::int32_t>(batch["x"]) == expected;
}

bool eventually(const std::function<bool()>& condition, Ms limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(Ms(1));
  }
  return true;
}

void sleep_forever() {
  for (;;) std::this_thread::sleep_for(Ms(1000));
}

INSTANTIATE_TEST_SUITE_P(Loader, EveryWorkerKind,
                         ::testing::Values(WorkerSetting{0, WorkerMode::process},
                                           WorkerSetting{3, WorkerMode::process},
                                           WorkerSetting{3, WorkerMode::thread}),
                         [](const auto& setting) {
                           if (setting.param.workers == 0) return "NoWorkers";
                           return setting.param.mode == WorkerMode::thread ? "Threads"
                                                                           : "Processes";
                         });

}  // namespace pinfeed::test
