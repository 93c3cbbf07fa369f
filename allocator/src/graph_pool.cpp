#include <pinfeed/graph_pool.hpp>

#include <atomic>

#include <pinfeed/detail/gpu.hpp>

namespace pinfeed {
namespace {

/// PyTorch's ids have one half zero, so these meet none of them.
GraphPoolId new_graph_pool_id() {
  static std::atomic<std::uint64_t> last = 0;
  return {1, ++last};
}

}  // namespace

GraphPool::GraphPool(Device device) : gpu_(detail::gpu(device)), id_(new_graph_pool_id()) {
  gpu_->allocator().retain_pool(id_);
}

GraphPool::~GraphPool() { gpu_->allocator().release_pool(id_); }

GraphPool::Capture::Capture(const GraphPool& pool, Stream stream) : gpu_(pool.gpu_), id_(pool.id_) {
  gpu_->allocator().begin_pool(id_, [&driver = gpu_->driver(), stream](Stream asking) {
    if (asking == stream) return true;
    const auto capture = driver.capture_id(stream);
    return capture && capture == driver.capture_id(asking);
  });
}

GraphPool::Capture::~Capture() {
  gpu_->allocator().end_pool(id_);
  gpu_->allocator().release_pool(id_);
}

}  // namespace pinfeed
