#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <sys/mman.h>

#include <random>

#include <pinfeed/detail/gpu_monitor.hpp>

#include "cuda/kernels.hpp"
#include "fixtures.hpp"

namespace pinfeed::test {
namespace {

class GpuAllocator : public ::testing::Test {
 protected:
  void SetUp() override {
    if (cuda_device_count() == 0) GTEST_SKIP() << "no GPU";
    gpu = detail::gpu(kGpu);
    counter = PinnedBuffer(sizeof(unsigned), kGpu);
    *wrong() = 0;
    // Loading a kernel at its first launch may wait for the whole GPU.
    launch_spin(nullptr, 0);
    launch_write_pattern(nullptr, nullptr, 0, 0);
    reset_accumulated_stats();
  }

  void TearDown() override {
    if (!gpu) return;
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    EXPECT_EQ(cudaGetLastError(), cudaSuccess);
    EXPECT_EQ(*wrong(), 0);
    gpu->allocator().check_invariants();
    configure("");
    empty_cache();
    EXPECT_EQ(memory_reserved(), 0);
  }

  unsigned* wrong() const { return static_cast<unsigned*>(counter.data()); }
  std::size_t free_bytes() const { return gpu->driver().memory_info().free_bytes; }

  void cap(std::size_t bytes, std::string_view settings = "") const {
    configure(settings);
    set_per_process_memory_fraction(static_cast<double>(bytes) /
                                    static_cast<double>(gpu->driver().memory_info().total_bytes));
  }

  std::shared_ptr<detail::Gpu> gpu;
  PinnedBuffer counter;
};

TEST_F(GpuAllocator, EndsTheStoryUnderACap) {
  // What was reserved and what was free in the story.
  constexpr std::size_t kRoom = gibibytes(9.93 + 11.78);
  if (free_bytes() < kRoom + kGiB) GTEST_SKIP() << "needs 23 GiB of free device memory";
  for (const char* settings : {"", "expandable_segments:False,max_split_size_mb:32"}) {
    cap(kRoom, settings);
    const auto weights = fragment_as_in_the_story();
    const DeviceBuffer request(gibibytes(12.11), kGpu);
    launch_write_pattern(nullptr, request.data(), request.size_bytes(), 1);
    launch_check_pattern(nullptr, request.data(), request.size_bytes(), 1, wrong());
    EXPECT_LE(memory_reserved(), kRoom);
  }
  empty_cache();
  cap(kRoom, "expandable_segments:False");
  const auto weights = fragment_as_in_the_story();
  const OutOfMemoryError error = failure_of(gibibytes(12.11));
  EXPECT_EQ(error.diagnosis(), Diagnosis::fragmentation);
  EXPECT_THAT(error.what(), says("2.40 GiB already allocated", "9.93 GiB reserved"));
}

TEST_F(GpuAllocator, KeepsPatternsThroughRemappingWithWorkInFlight) {
  struct Held {
    DeviceBuffer buffer;
    Stream stream;
    std::uint32_t seed;
  };
  cap(400 * kMiB);
  const std::array streams{detail::OwnedStream(gpu), detail::OwnedStream(gpu),
                           detail::OwnedStream(gpu)};
  const detail::Event written(gpu);
  std::mt19937 random(1);
  std::vector<Held> held;
  for (std::uint32_t step = 0; step < 400; ++step) {
    while (memory_allocated() > 250 * kMiB) {
      std::swap(held[random() % held.size()], held.back());
      const Held& block = held.back();
      Stream reader = streams.at(random() % 3).get();
      gpu->driver().record(written.get(), block.stream);
      gpu->driver().wait(reader, written.get());
      block.buffer.record_stream(reader);
      launch_spin(reader, 2);
      launch_check_pattern(reader, block.buffer.data(), block.buffer.size_bytes(), block.seed,
                           wrong());
      held.pop_back();
    }
    Stream stream = streams.at(random() % 3).get();
    held.push_back({DeviceBuffer(4 + random() % (60 * kMiB), kGpu, stream), stream, step});
    launch_write_pattern(stream, held.back().buffer.data(), held.back().buffer.size_bytes(), step);
  }
  EXPECT_GT(memory_stats().num_device_free, 50) << "too little was remapped to test it";
}

TEST_F(GpuAllocator, DoesNotReuseABlockThatASlowStreamStillReads) {
  const detail::OwnedStream reader(gpu);
  DeviceBuffer(64 * kMiB, kGpu).data();
  {
    const DeviceBuffer batch(8 * kMiB, kGpu);
    launch_write_pattern(nullptr, batch.data(), batch.size_bytes(), 1);
    gpu->driver().synchronize(Stream{});
    batch.record_stream(reader.get());
    launch_spin(reader.get(), 100);
    launch_check_pattern(reader.get(), batch.data(), batch.size_bytes(), 1, wrong());
  }
  const DeviceBuffer next(8 * kMiB, kGpu);
  launch_write_pattern(nullptr, next.data(), next.size_bytes(), 2);
  EXPECT_EQ(cudaStreamQuery(reader.get()), cudaErrorNotReady);
  cudaGetLastError();
}

TEST_F(GpuAllocator, EmptyCacheRaisesTheDriversFreeBytes) {
  for (const char* settings : {"", "expandable_segments:False"}) {
    configure(settings);
    DeviceBuffer(512 * kMiB, kGpu).data();
    const std::size_t before = free_bytes();
    empty_cache();
    EXPECT_GE(free_bytes(), before + 512 * kMiB) << settings;
  }
}

TEST_F(GpuAllocator, RemapsWhenTheCardItselfIsFullAndNamesWhoHoldsIt) {
  void* rival = nullptr;
  ASSERT_EQ(cudaMalloc(&rival, free_bytes() - kGiB), cudaSuccess);
  DeviceBuffer gap(600 * kMiB, kGpu);
  const DeviceBuffer pin(2 * kMiB, kGpu);
  gap = {};
  const DeviceBuffer larger(900 * kMiB, kGpu);
  const OutOfMemoryError error = failure_of(900 * kMiB);
  cudaFree(rival);
  EXPECT_EQ(error.diagnosis(), Diagnosis::other_processes) << error.what();
}

TEST_F(GpuAllocator, ServesAGraphWhileAnotherThreadComesAndGoes) {
  const detail::OwnedStream stream(gpu);
  const GraphPool pool;
  DeviceBuffer batch(kMiB, kGpu);
  batch.record_stream(stream.get());
  cudaGraph_t graph = nullptr;
  {
    const GraphPool::Capture capture(pool, stream.get());
    ASSERT_EQ(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal), cudaSuccess);
    const DeviceBuffer scratch(32 * kMiB, kGpu, stream.get());
    launch_write_pattern(stream.get(), scratch.data(), scratch.size_bytes(), 5);
    std::thread([&] {
      const detail::OwnedStream side(gpu);
      DeviceBuffer(16 * kMiB, kGpu, side.get()).record_stream(nullptr);
      PinnedBuffer(kMiB, kGpu).record_stream(side.get());
      std::vector<std::byte> ring(kMiB);
      gpu->pinned_pool().pin(ring);
      batch = {};
      empty_cache();
      trim_pinned_memory();
    }).join();
    launch_spin(stream.get(), 20);
    launch_check_pattern(stream.get(), scratch.data(), scratch.size_bytes(), 5, wrong());
    ASSERT_EQ(cudaStreamEndCapture(stream.get(), &graph), cudaSuccess);
  }
  cudaGraphExec_t runnable = nullptr;
  ASSERT_EQ(cudaGraphInstantiate(&runnable, graph, 0), cudaSuccess);
  for (int launch = 0; launch < 3; ++launch) {
    empty_cache();
    const DeviceBuffer other(32 * kMiB, kGpu, stream.get());
    launch_write_pattern(stream.get(), other.data(), other.size_bytes(), 6);
    ASSERT_EQ(cudaGraphLaunch(runnable, stream.get()), cudaSuccess);
    launch_check_pattern(stream.get(), other.data(), other.size_bytes(), 6, wrong());
  }
  cudaGraphExecDestroy(runnable);
  cudaGraphDestroy(graph);
}

TEST_F(GpuAllocator, LeavesANewThreadWithoutAContext) {
  void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  const auto current_context = reinterpret_cast<int (*)(void**)>(dlsym(driver, "cuCtxGetCurrent"));
  std::thread([&] {
    const detail::OwnedStream stream(gpu, -100);
    DeviceBuffer(4 * kMiB, kGpu, stream.get()).record_stream(nullptr);
    void* context = static_cast<void*>(&context);
    EXPECT_EQ(current_context(&context), 0);
    EXPECT_EQ(context, nullptr);
  }).join();
}

TEST_F(GpuAllocator, PinsSharedMemoryAndLeavesNoErrorBehindARefusal) {
  void* const shared =
      mmap(nullptr, kMiB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const std::span ring(static_cast<std::byte*>(shared), kMiB);
  {
    const auto token = gpu->pinned_pool().pin(ring);
    EXPECT_THAT(error_of<CudaError>([&] { gpu->pinned_pool().pin(ring); }), says("pinning 1 MiB"));
    const DeviceBuffer buffer(kMiB, kGpu);
    launch_write_pattern(nullptr, buffer.data(), kMiB, 9);
    gpu->driver().copy_to_host(shared, buffer.data(), kMiB, nullptr);
    gpu->driver().fill_zero(buffer.data(), kMiB, nullptr);
    gpu->driver().copy_to_device(buffer.data(), shared, kMiB, nullptr);
    launch_check_pattern(nullptr, buffer.data(), kMiB, 9, wrong());
    gpu->driver().synchronize(Stream{});
    EXPECT_EQ(ring[0], std::byte{9});
  }
  munmap(shared, kMiB);
}

/// Made before CUDA starts, and so destroyed after it has shut down.
struct {
  detail::OwnedStream stream;
  detail::Event event;
  DeviceBuffer buffer;
  PinnedBuffer pinned;
} held_at_exit;

void exit_with_buffers_held() {
  const auto gpu = detail::gpu(kGpu);
  held_at_exit = {detail::OwnedStream(gpu), detail::Event(gpu), {kMiB, kGpu}, {kMiB, kGpu}};
  held_at_exit.buffer.record_stream(held_at_exit.stream.get());
  held_at_exit.pinned.record_stream(held_at_exit.stream.get());
  launch_spin(held_at_exit.stream.get(), 20);
  std::exit(0);
}

TEST_F(GpuAllocator, ReleasesStaticObjectsQuietlyAtExit) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(exit_with_buffers_held(), ::testing::ExitedWithCode(0), "");
}

TEST_F(GpuAllocator, ServesThrust) {
  const detail::OwnedStream stream(gpu);
  EXPECT_EQ(sum_with_thrust(1'000'000, stream.get()), 500'000'500'000);
  EXPECT_EQ(memory_stats().allocation.large_pool.allocated, 1);
  EXPECT_GE(memory_stats().allocation.small_pool.allocated, 1);
  EXPECT_EQ(memory_allocated(), 0);
}

TEST_F(GpuAllocator, IsSeenByNvml) {
  const DeviceBuffer buffer(kGiB, kGpu);
  const auto status = detail::gpu_status(kGpu);
  if (detail::gpu_statuses().empty()) GTEST_SKIP() << "no NVML";
  ASSERT_TRUE(status);
  cudaDeviceProp properties{};
  cudaGetDeviceProperties(&properties, 0);
  EXPECT_EQ(status->name, properties.name);
  EXPECT_GE(status->used_bytes, kGiB);
  EXPECT_EQ(detail::gpu_statuses().at(static_cast<std::size_t>(status->nvml_index)).device, kGpu);
  for (const GpuProcess& process : status->processes) EXPECT_LE(process.bytes, status->used_bytes);
}

}  // namespace
}  // namespace pinfeed::test
