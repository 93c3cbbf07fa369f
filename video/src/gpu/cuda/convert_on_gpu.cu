#include <string>

#include <pinfeed/error.hpp>

#include "gpu/conversion.hpp"

namespace pinfeed::video::detail {

/// A thread owns one pixel of one frame.
__global__ void convert_frames_kernel(const __grid_constant__ Conversion conversion) {
  const auto x = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  const auto y = static_cast<int>(blockIdx.y * blockDim.y + threadIdx.y);
  if (x < conversion.area.width && y < conversion.area.height)
    conversion.write(static_cast<int>(blockIdx.z), x, y);
}

void convert_on_gpu(const Conversion& conversion, Stream stream) {
  using vision::detail::divide_up;
  const dim3 block(64, 4);
  const dim3 grid(divide_up<unsigned>(conversion.area.width, block.x),
                  divide_up<unsigned>(conversion.area.height, block.y), conversion.frames);
  convert_frames_kernel<<<grid, block, 0, stream>>>(conversion);
  if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess)
    throw CudaError(std::string("the video kernel could not start: ") + cudaGetErrorString(status));
}

}  // namespace pinfeed::video::detail
