#include "fixtures.hpp"

namespace pinfeed::test {
namespace {

class AllocConf {
 public:
  explicit AllocConf(const char* text) { setenv("PINFEED_ALLOC_CONF", text, 1); }
  ~AllocConf() { unsetenv("PINFEED_ALLOC_CONF"); }
};

std::size_t size_given_for(std::size_t bytes) {
  const DeviceBuffer buffer(bytes, kGpu);
  return memory_allocated();
}

TEST(AllocatorSettings, ReadsPytorchsSyntax) {
  AllocatorSettings settings;
  settings.apply(
      "\"expandable_segments:False, max_split_size_mb : 128,"
      "roundup_power2_divisions:[256:1, 512:2,>:8],garbage_collection_threshold:0.6,\"\r\n");
  EXPECT_FALSE(settings.expandable_segments);
  EXPECT_EQ(settings.max_split_size_mb, 128);
  EXPECT_EQ(settings.garbage_collection_threshold, 0.6);
  ASSERT_EQ(settings.roundup_power2_divisions.size(), 3);
  EXPECT_EQ(settings.roundup_power2_divisions[1].below_mb, 512);
  EXPECT_EQ(settings.roundup_power2_divisions[2].divisions, 8);
}

TEST(AllocatorSettings, NotesAKeyThatOnlyPytorchUses) {
  const CapturedLog log;
  AllocatorSettings().apply("backend:cudaMallocAsync");
  EXPECT_THAT(log.notes(), ::testing::ElementsAre(says("backend", "no effect")));
}

TEST(AllocatorSettings, RefusesABadKeyOrValueAndChangesNothing) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"max_split_size:32", "\n    max_split_size_mb\n"},
           {"max_split_size_mb=32", "key:value"},
           {"max_split_size_mb:32MB", "whole number of MiB"},
           {"max_split_size_mb:-1", "whole number of MiB"},
           {"max_split_size_mb:16", "above 20"},
           {"pinned_limit_mb:18446744073709551615", "at most"},
           {"expandable_segments:yes", "True or False"},
           {"garbage_collection_threshold:nan", "below 1"},
           {"per_process_memory_fraction:50", "at most 1"},
           {"per_process_memory_fraction:[0:0.5,1:7]", "at most 1"},
           {"per_process_memory_fraction:[0:0.5", "[0:0.5,1:0.25,>:1]"},
           {"roundup_power2_divisions:3", "power of two"},
           {"roundup_power2_divisions:[512:1,256:2]", "rising order"},
           {"preallocate:True,expandable_segments:False", "needs expandable_segments"},
           {std::string(5000, ','), "limit is 4096"}}) {
    AllocatorSettings settings;
    const std::string both = "pinned_cache_mb:1," + text;
    EXPECT_THAT(error_of([&] { settings.apply(both); }), says(message));
    EXPECT_EQ(settings.pinned_cache_mb, 1024);
  }
}

TEST(AllocatorSettings, ComeFromTheEnvironmentWithAFractionForEachGpu) {
  const AllocConf conf("per_process_memory_fraction:[1:0.25,>:0.5]");
  const detail::SimulatedGpus gpus({.count = 2, .backed = false});
  EXPECT_NE(DeviceBuffer(512 * kMiB, Device::cuda(0)).data(), nullptr);
  EXPECT_THROW(DeviceBuffer(513 * kMiB, Device::cuda(0)), OutOfMemoryError);
  EXPECT_NE(DeviceBuffer(256 * kMiB, Device::cuda(1)).data(), nullptr);
  EXPECT_THROW(DeviceBuffer(257 * kMiB, Device::cuda(1)), OutOfMemoryError);
}

TEST(AllocatorSettings, NameTheVariableWhenItIsWrong) {
  const AllocConf conf("expandable:True");
  EXPECT_THAT(error_of([] { AllocatorSettings::from_environment(); }),
              says("PINFEED_ALLOC_CONF", "\"expandable\""));
}

TEST(AllocatorSettings, RoundToDivisionsOfAPowerOfTwo) {
  const Card card(8 * kGiB, "roundup_power2_divisions:[64:1,256:2,>:4]");
  EXPECT_EQ(size_given_for(100), 512);
  EXPECT_EQ(size_given_for(33 * kMiB), 33 * kMiB) << "in PyTorch, 1 is no rounding";
  EXPECT_EQ(size_given_for(130 * kMiB), 192 * kMiB);
  EXPECT_EQ(size_given_for(1024 * kMiB), 1024 * kMiB);
  EXPECT_EQ(size_given_for(1200 * kMiB), 1280 * kMiB);
}

TEST(AllocatorSettings, CollectGarbageAboveTheThreshold) {
  for (const std::string mode : {"expandable_segments:True", "expandable_segments:False"}) {
    for (const bool collects : {false, true}) {
      const Card card(1000 * kMiB, mode + (collects ? ",garbage_collection_threshold:0.5" : ""));
      DeviceBuffer idle(300 * kMiB, kGpu);
      const DeviceBuffer kept(20 * kMiB, kGpu);
      idle = {};
      const DeviceBuffer larger(400 * kMiB, kGpu);
      EXPECT_EQ(max_memory_reserved() <= 500 * kMiB, collects) << mode;
    }
  }
}

TEST(AllocatorSettings, PreallocateHoldsItsShareForEveryStream) {
  const Card card(kGiB, "preallocate:True,per_process_memory_fraction:0.5");
  EXPECT_EQ(card.driver.counts().device_bytes, 512 * kMiB);
  card.driver.add_process({.pid = 1, .bytes = 512 * kMiB});
  const detail::OwnedStream stream(card.gpu);
  DeviceBuffer(500 * kMiB, kGpu).data();
  DeviceBuffer(1, kGpu).data();
  DeviceBuffer(512 * kMiB, kGpu, stream.get()).data();
  empty_cache();
  EXPECT_EQ(card.driver.counts().device_bytes, 512 * kMiB);
  EXPECT_EQ(memory_reserved(), 512 * kMiB);
  EXPECT_EQ(max_memory_reserved(), 512 * kMiB);
  card.allocator.check_invariants();
  configure("");
  EXPECT_EQ(card.driver.counts().device_bytes, 0);
}

TEST(AllocatorSettings, PreallocateWarnsWhenItGetsLessThanItsShare) {
  const CapturedLog log;
  const Card card(kGiB);
  card.driver.add_process({.pid = 1, .bytes = 600 * kMiB});
  configure("preallocate:True,per_process_memory_fraction:0.25");
  configure("preallocate:True,per_process_memory_fraction:0.5");
  EXPECT_THAT(log.warnings(), ::testing::ElementsAre(says("preallocate got 88 MiB less")));
}

TEST(AllocatorSettings, CannotChangeTheKindOfSegmentUnderLiveBlocks) {
  const Card card(kGiB);
  DeviceBuffer buffer(1, kGpu);
  EXPECT_THAT(error_of([] { configure("expandable_segments:False"); }),
              says("before the first allocation"));
  buffer = {};
  configure("expandable_segments:False");
  EXPECT_FALSE(allocator_settings().expandable_segments);
}

TEST(Device, LogsWhatWasChosenAndWhy) {
  const CapturedLog log;
  {
    const detail::SimulatedGpus none({.count = 0});
    EXPECT_EQ(Device::choose("auto"), Device::cpu());
  }
  const AllocConf conf("log_device_placement:True");
  const detail::SimulatedGpus gpus({.count = 2, .virtual_memory = false});
  EXPECT_EQ(Device::choose("auto"), Device::cuda(0));
  EXPECT_EQ(Device::choose("cuda:1"), Device::cuda(1));
  EXPECT_THAT(log.notes(),
              ::testing::ElementsAre(says("the CPU, since"), says("cuda:0", "no virtual memory"),
                                     says("cuda:1", "1 GiB"), says("cuda:0, the first of 2"),
                                     says("cuda:1, as asked")));
}

TEST(Device, RefusesANameOrAGpuThatDoesNotExist) {
  const detail::SimulatedGpus gpus({.count = 2});
  EXPECT_THAT(error_of<CudaError>([] { Device::choose("cuda:2"); }), says("2 GPUs"));
  for (const char* name : {"gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999", ""}) {
    EXPECT_THAT(error_of([&] { Device::choose(name); }), says("unknown device", "\"cuda:N\""));
  }
  EXPECT_THAT(error_of([] { DeviceBuffer(1, Device::cpu()); }), says("needs a GPU"));
}

}  // namespace
}  // namespace pinfeed::test
