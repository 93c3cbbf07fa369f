#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "program/view_format.hpp"
#include "render/gpu/launch_plan.hpp"
#include "table/table_writer.hpp"

namespace pinfeed::test {

using vision::detail::Rect;
using vision::detail::ResampleOp;
using vision::detail::ViewFormat;
using vision::detail::gpu::JpegHeader;
using vision::detail::gpu::LaunchPlan;
using vision::detail::gpu::SyncPoints;
using Pixels = std::vector<std::uint8_t>;

/// A file with a plan for each view, or else each view's finished pixels.
struct KernelRow {
  std::string file{};
  std::vector<ResampleOp> plans{};
  std::vector<Pixels> finished{};
};

struct KernelResult {
  /// By row, then by view.
  std::vector<std::vector<Pixels>> bytes;
  std::vector<std::uint32_t> rejections;
  std::size_t rounds = 0;
};

std::optional<JpegHeader> header_of(const std::string& file);
/// A crop that is not resized.
ResampleOp crop_plan(const Rect& crop);
/// Interleaved uint8 RGB.
ViewFormat rgb_format(int width, int height);
/// Says where two outputs first differ, without printing them.
::testing::AssertionResult same_bytes(const Pixels& actual, const Pixels& expected);

/// What Pillow makes of each row's plans: by row, then by view, interleaved RGB.
std::vector<std::vector<Pixels>> pillow_views(const std::vector<KernelRow>& rows);

enum class Processor { host, gpu };

/// Each test runs twice: on the kernels' host build, and on a GPU if there is one.
class Kernels : public ::testing::TestWithParam<Processor> {
 protected:
  void SetUp() override;

  static KernelResult run(const std::vector<KernelRow>& rows,
                          const std::vector<ViewFormat>& formats,
                          std::size_t scratch_budget_bytes = LaunchPlan::kScratchBudgetBytes,
                          std::span<SyncPoints> remembered = {});
  /// The one tensor of a table.
  static Pixels run_table(vision::detail::TableWriter writer, std::size_t scratch_budget_bytes);
  /// A covered file's pixels, or nothing if the kernels reject it.
  static std::optional<Pixels> decode_whole(const std::string& file,
                                            std::span<SyncPoints> remembered = {});
};

}  // namespace pinfeed::test
