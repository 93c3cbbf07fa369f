#pragma once

#include <sys/mman.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include <pinfeed/pinfeed.hpp>

#include "support/errors.hpp"

namespace pinfeed::test {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using Ms = std::chrono::milliseconds;

/// Sample i has x = 1000 i, 1000 i + 1, ... and one random draw.
struct Counting {
  std::size_t count = 100;
  std::int64_t width = 4;
  /// Runs in the worker before each sample is written.
  std::function<void(std::size_t)> before = nullptr;

  std::size_t size() const { return count; }
  Schema schema() const { return {{"x", DType::int32, {width}}, {"draw", DType::uint64}}; }
  std::string describe(std::size_t index) const { return "file-" + std::to_string(index); }
  void get(std::size_t index, Sample& out) const;
};

/// Wide enough that batches of 4 are lent from the ring and not copied.
inline constexpr std::int64_t kWide = 8192;

/// Sample i has length(i) tokens, each i + 1.
struct Sentences {
  std::size_t count = 50;
  std::function<std::size_t(std::size_t)> length = [](std::size_t index) { return index % 7; };
  Collate collate = Collate::pad;

  std::size_t size() const { return count; }
  Schema schema() const { return {{"tokens", DType::int32, {variable}, collate, -1}}; }
  void get(std::size_t index, Sample& out) const;
};

/// A value that forked workers share with the test.
template <class T>
std::shared_ptr<std::atomic<T>> shared_atomic(T value = {}) {
  void* page = mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  return {new (page) std::atomic<T>(value), [](std::atomic<T>* held) { munmap(held, sizeof(T)); }};
}

template <class T>
std::vector<T> values_of(const Tensor& tensor) {
  std::vector<T> values(tensor.element_count());
  tensor.data<T>();
  tensor.copy_to_host(std::as_writable_bytes(std::span(values)));
  return values;
}

/// Every field's name, shape and bytes.
std::string contents_of(const Batch& batch);
std::vector<std::string> contents_of(Epoch epoch);
std::vector<std::int64_t> indices_of(Epoch epoch);
std::vector<std::int64_t> first_numbers(std::int64_t count);

/// Whether each row of a batch of Counting holds its own sample.
bool holds_its_samples(const Batch& batch);

/// Waits for `condition`, and returns false after `limit`.
bool eventually(const std::function<bool()>& condition, Ms limit = Ms(20'000));
void sleep_forever();

struct WorkerSetting {
  int workers;
  WorkerMode mode;

  LoaderOptions applied_to(LoaderOptions options) const {
    options.num_workers = workers;
    options.worker_mode = mode;
    return options;
  }
};

/// For a test that holds with no workers, with processes and with threads.
class EveryWorkerKind : public ::testing::TestWithParam<WorkerSetting> {};

}  // namespace pinfeed::test
