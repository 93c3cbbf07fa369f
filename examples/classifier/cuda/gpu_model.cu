#include <cuda_runtime.h>

#include <pinfeed/device_buffer.hpp>
#include <pinfeed/error.hpp>

#include "model.hpp"

namespace {

constexpr unsigned kThreads = 256;

// In each kernel a block owns one row or one label, and its threads share that one's values.

__global__ void forward(Net net) {
  const std::size_t row = blockIdx.x;
  for (std::size_t i = threadIdx.x; i < kFeatures; i += kThreads) net.pool(row, i);
  __syncthreads();
  for (std::size_t i = threadIdx.x; i < net.classes; i += kThreads) net.predict(row, i);
  __syncthreads();
  if (threadIdx.x == 0) net.compare(row);
}

__global__ void backward(Net net) {
  const std::size_t label = blockIdx.x;
  for (std::size_t i = threadIdx.x; i < kFeatures; i += kThreads) net.learn(label, i);
}

void check(cudaError_t status) {
  if (status != cudaSuccess) throw pinfeed::CudaError(cudaGetErrorString(status));
}

pinfeed::DeviceBuffer zeros(std::size_t size_bytes, pinfeed::Device device) {
  pinfeed::DeviceBuffer buffer(size_bytes, device);
  check(cudaMemsetAsync(buffer.data(), 0, size_bytes));
  return buffer;
}

class GpuModel final : public Model {
 public:
  GpuModel(std::size_t classes, pinfeed::Device device)
      : classes_(classes),
        features_(kBatchSize * kFeatures * sizeof(float), device),
        outputs_(kBatchSize * classes * sizeof(float), device),
        weights_(zeros(classes * kFeatures * sizeof(float), device)),
        scores_(zeros(sizeof(Scores), device)) {}

  // The batch may be dropped as soon as this returns: its memory is reused only behind the kernels.
  void train(const float* images, const std::int64_t* labels, std::size_t rows) override {
    const Net net{images,
                  labels,
                  rows,
                  classes_,
                  static_cast<float*>(features_.data()),
                  static_cast<float*>(outputs_.data()),
                  static_cast<float*>(weights_.data()),
                  static_cast<Score*>(scores_.data())};
    forward<<<rows, kThreads>>>(net);
    backward<<<classes_, kThreads>>>(net);
    check(cudaGetLastError());
  }

  Scores take_scores() override {
    Scores scores;
    check(cudaMemcpy(scores.data(), scores_.data(), sizeof(Scores), cudaMemcpyDeviceToHost));
    check(cudaMemsetAsync(scores_.data(), 0, sizeof(Scores)));
    return scores;
  }

 private:
  std::size_t classes_;
  pinfeed::DeviceBuffer features_;
  pinfeed::DeviceBuffer outputs_;
  pinfeed::DeviceBuffer weights_;
  pinfeed::DeviceBuffer scores_;
};

}  // namespace

std::unique_ptr<Model> make_gpu_model(std::size_t classes, pinfeed::Device device) {
  check(cudaSetDevice(device.index()));
  return std::make_unique<GpuModel>(classes, device);
}
