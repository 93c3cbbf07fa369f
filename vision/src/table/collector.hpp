#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "render/gpu/launch_plan.hpp"
#include "table/image_table.hpp"

namespace pinfeed::vision::detail::gpu {

/// A table on the host, and where the kernels see its blocks.
struct StagedTable {
  std::span<const std::byte> host;
  const std::byte* table = nullptr;
  const std::byte* files = nullptr;
  /// A zero, which is set if a file is rejected. It may be null for a table without files.
  std::uint32_t* rejection = nullptr;
  /// With this there is one for each source.
  bool flags_each_source = false;
  /// Its JPEGs' synchronisation points are remembered under it.
  std::uint64_t sample_index = 0;
  /// If there are any, they replace the table's own.
  std::span<const Placement> placements{};
};

/// Collects any number of tables into one plan.
class Collector {
 public:
  explicit Collector(LaunchPlan& plan) : plan_(plan) {}

  /// Plans every placement. `tensors` are in device memory.
  void add(const StagedTable& staged, std::span<std::byte* const> tensors);

 private:
  struct Entry {
    bool is_planned = false;
    PlannedPicture picture{};
  };

  /// Plans it, unless this round has it already.
  PlannedPicture& picture(Input input);
  PlannedPicture plan_source(std::int32_t number);
  PlannedPicture plan_program(std::int32_t number);

  LaunchPlan& plan_;
  StagedTable staged_;
  ImageTable table_;
  const std::byte* data_ = nullptr;
  /// The sources, and then the programs.
  std::vector<Entry> entries_;
  PlannedPicture nothing_{};
};

}  // namespace pinfeed::vision::detail::gpu
