#if __has_include(<cuda/memory_resource>)

#include <pinfeed/memory_resource.hpp>

#include "fixtures.hpp"

namespace pinfeed::test {
namespace {

TEST(MemoryResource, OrdersAFreeOnTheStreamThatItIsGiven) {
  const Card card(64 * kMiB);
  const detail::OwnedStream other(card.gpu);
  Stall busy(card.driver, other.get());
  MemoryResource resource;
#if CCCL_VERSION >= 3001000
  cuda::mr::resource_ref<cuda::mr::device_accessible> any(resource);
  void* const memory = any.allocate(Stream{}, 1000, 16);
  any.deallocate(other.get(), memory, 1000, 16);
#else
  cuda::mr::async_resource_ref<cuda::mr::device_accessible> any(resource);
  void* const memory = any.allocate_async(1000, 16, Stream{});
  any.deallocate_async(memory, 1000, 16, other.get());
#endif
  EXPECT_EQ(memory_allocated(), 0);
  EXPECT_EQ(memory_stats().active_bytes.all.current, 1024);
  busy.end();
  card.driver.synchronize(other.get());
  EXPECT_EQ(resource.allocate_sync(1000), memory);
}

TEST(MemoryResource, WaitsForAFreeOnThePerThreadStream) {
  const Card card(64 * kMiB);
  MemoryResource resource;
  void* const memory = resource.allocate(cuda::stream_ref(Stream{}), 1000);
  resource.deallocate(cuda::stream_ref(cudaStreamPerThread), memory, 1000);
  EXPECT_EQ(card.driver.counts().synchronisations_by(), 1);
  EXPECT_EQ(memory_allocated(), 0);
}

}  // namespace
}  // namespace pinfeed::test

#endif
