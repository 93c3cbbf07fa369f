#include <pinfeed/dlpack.hpp>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <tuple>

#include <pinfeed/pinfeed.hpp>

namespace pinfeed {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

/// Large enough to be delivered in the ring itself.
struct Planes {
  static std::size_t size() { return 40; }
  static Schema schema() {
    return {{"x", DType::int32, {3, 10'000}},
            {"half", DType::bfloat16, {}},
            {"flag", DType::boolean, {}},
            {"wave", DType::complex64, {}}};
  }
  static void get(std::size_t index, Sample& out) {
    const std::span<std::int32_t> x = out.field<std::int32_t>("x");
    std::fill(x.begin(), x.end(), static_cast<std::int32_t>(index) + 1);
  }
};

Batch first_planes(DataLoader& loader) { return *loader.epoch(0).begin(); }

TEST(DLPack, DescribesAFieldWithoutCopyingIt) {
  DataLoader loader(Planes{}, {.batch_size = 2, .num_workers = 0});
  const Batch batch = first_planes(loader);
  DLManagedTensor* exported = to_dlpack(batch["x"]);
  const DLTensor& view = exported->dl_tensor;
  EXPECT_EQ(view.data, batch["x"].raw_data());
  EXPECT_EQ(view.byte_offset, 0);
  EXPECT_EQ(view.device.device_type, kDLCPU);
  ASSERT_EQ(view.ndim, 3);
  EXPECT_THAT(Shape(view.shape, view.shape + 3), ElementsAre(2, 3, 10'000));
  EXPECT_THAT(Shape(view.strides, view.strides + 3), ElementsAre(30'000, 10'000, 1));
  exported->deleter(exported);
}

TEST(DLPack, GivesEachDtypeTheStandardsCodeAndWidth) {
  DataLoader loader(Planes{}, {.num_workers = 0});
  const Batch batch = first_planes(loader);
  const auto dtype_in = [&](const char* field) {
    DLManagedTensor* exported = to_dlpack(batch[field]);
    const DLDataType dtype = exported->dl_tensor.dtype;
    exported->deleter(exported);
    return std::tuple<int, int, int>(dtype.code, dtype.bits, dtype.lanes);
  };
  EXPECT_EQ(dtype_in("x"), std::tuple(0, 32, 1));
  EXPECT_EQ(dtype_in("half"), std::tuple(4, 16, 1));
  EXPECT_EQ(dtype_in("wave"), std::tuple(5, 64, 1));
  EXPECT_EQ(dtype_in("flag"), std::tuple(6, 8, 1));
}

TEST(DLPack, AnExportOutlivesItsBatchAndLoader) {
  DLManagedTensor* exported = nullptr;
  {
    DataLoader loader(Planes{}, {.num_workers = 2});
    for (const Batch& batch : loader.epoch(0)) {
      if (batch.indices()[0] == 3) exported = to_dlpack(batch["x"]);
    }
  }
  ASSERT_NE(exported, nullptr);
  const auto* values = static_cast<const std::int32_t*>(exported->dl_tensor.data);
  EXPECT_THAT(std::vector(values, values + 30'000), Each(4));
  exported->deleter(exported);
}

}  // namespace
}  // namespace pinfeed
