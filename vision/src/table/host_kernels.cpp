#include <pinfeed/detail/host_kernels.hpp>

#include <algorithm>

#include "render/gpu/run.hpp"
#include "table/collector.hpp"
#include "table/table_writer.hpp"

namespace pinfeed::vision::detail {

void simulate_image_kernels() { gpu::run_on_simulated_gpu = gpu::run_on_host; }

std::size_t render_by_host_kernels(TableWriter& writer, std::span<std::byte* const> tensors) {
  constexpr std::byte kPoison{0xA5};
  const TableWriter::Sizes sizes = writer.share_out();
  std::vector<std::byte> table(sizes.table_bytes, kPoison);
  std::vector<std::byte> files(sizes.file_bytes, kPoison);
  writer.write(table);
  writer.write_files(files);

  gpu::LaunchPlan plan;
  std::uint32_t rejected = 0;
  gpu::Collector(plan).add({table, table.data(), files.data(), &rejected}, tensors);
  const std::vector<std::byte>& work = plan.finish();
  std::vector<std::byte> scratch(plan.scratch_bytes(), kPoison);
  for (const auto& round : plan.rounds(work.data(), scratch.data())) gpu::run_on_host(round);
  if (rejected != 0) return 0;
  return std::ranges::count(writer.table().sources, Source::Form::file, &Source::form);
}

}  // namespace pinfeed::vision::detail
