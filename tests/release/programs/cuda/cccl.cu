#define LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE
#include <pinfeed/memory_resource.hpp>
#include <pinfeed/memory_stats.hpp>
#include <pinfeed/thrust.hpp>

#include "../check.hpp"

namespace pf = pinfeed;

int main() try {
  pf::ThrustAllocator<float> floats(pf::Device::cuda());
  const pf::ThrustAllocator<float>::rebind<int>::other integers(floats);
  CHECK(integers == pf::ThrustAllocator<int>() && !(floats != floats));
  const pf::ThrustAllocator<float>::pointer values = floats.allocate(128);
  CHECK(pf::memory_allocated() == 512);
  floats.deallocate(values, 128);
  pf::thrust_policy(pf::Device::cuda(), nullptr);

  pf::MemoryResource resource(pf::Device::cuda());
  const cuda::stream_ref stream(pf::Stream{});
  constexpr std::size_t kAlignment = pf::MemoryResource::kAlignment;
  resource.deallocate(stream, resource.allocate(stream, 8), 8);
  resource.deallocate_sync(resource.allocate_sync(8), 8);
  resource.deallocate_async(resource.allocate_async(8, kAlignment, stream), 8, kAlignment, stream);
  resource.deallocate(resource.allocate(8, kAlignment), 8, kAlignment);
  get_property(resource, cuda::mr::device_accessible{});
  CHECK(resource == pf::MemoryResource() && !(resource != resource));
  CHECK(pf::memory_allocated() == 0);
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
