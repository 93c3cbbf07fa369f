#include <pinfeed/error.hpp>

#include "model.hpp"

std::unique_ptr<Model> make_gpu_model(std::size_t /*classes*/, pinfeed::Device /*device*/) {
  throw pinfeed::CudaError("this example was built without the CUDA Toolkit.");
}
