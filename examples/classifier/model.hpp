#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include <pinfeed/device.hpp>

#include "net.hpp"

/// One for each row of a batch, so that no two threads add to the same.
using Scores = std::array<Score, kBatchSize>;

/// Owns a Net's memory, and runs its steps on one device.
class Model {
 public:
  virtual ~Model() = default;

  /// One step of gradient descent. On a GPU this only queues the work.
  virtual void train(const float* images, const std::int64_t* labels, std::size_t rows) = 0;
  /// What has been scored since the last call. It waits for the queued work.
  virtual Scores take_scores() = 0;
};

std::unique_ptr<Model> make_cpu_model(std::size_t classes);
std::unique_ptr<Model> make_gpu_model(std::size_t classes, pinfeed::Device device);
