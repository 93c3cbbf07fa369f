#include <pinfeed/detail/image_groups.hpp>

#include <fmt/core.h>

#include <map>
#include <utility>

#include "datasets/named_errors.hpp"
#include "deferred/packed_formats.hpp"
#include "gpu/image_plan.hpp"
#include "gpu/simulated_stage.hpp"

namespace pinfeed::vision::detail {
namespace {

using pinfeed::detail::DeferredHooks;
using pinfeed::detail::DeferredRow;
using pinfeed::detail::DeferredStage;

/// More than a program has, unless it makes a recipe for each size of image.
constexpr std::size_t kMostKeptStages = 256;

/// Only a loader's launcher thread asks, so the stages end with their loader.
DeferredStage stage_of_group(std::size_t group, std::string_view formats) {
  thread_local std::map<std::pair<std::size_t, std::string>, DeferredStage> stages;
  std::pair key(group, std::string(formats));
  if (const auto found = stages.find(key); found != stages.end()) return found->second;
  if (stages.size() == kMostKeptStages) stages.clear();
  const DeviceStage stage =
      gpu::also_for_simulated_gpus(gpu::image_stage(unpack_formats(formats, group), 0));
  const gpu::SlotFields names(stage.outputs.front().name);
  return stages[std::move(key)] = {stage, {names.file, names.plan, names.pixels}};
}

void repair_row(const DeferredRow& row, std::size_t number, std::span<std::byte> plan,
                const DeferredHooks::Room& room) {
  try {
    gpu::repair_image(row.file, plan, room);
  } catch (const SampleError& error) {
    const std::string name(reinterpret_cast<const char*>(row.name.data()), row.name.size());
    throw_with_name(error, !name.empty() ? name
                                         : fmt::format("the batch's image {}, a file of {} bytes",
                                                       number, row.file.size()));
  }
}

}  // namespace

const DeferredHooks kImageHooks{stage_of_group, repair_row};

void store_images(const std::vector<std::vector<const PlannedImage*>>& planned,
                  pinfeed::detail::OpaqueAnswer& answer) {
  std::vector<pinfeed::detail::DeferredGroup> groups;
  for (const auto& images : planned) {
    auto& [formats, rows] = groups.emplace_back();
    formats = std::as_bytes(std::span(*images.at(0)->formats));
    for (const PlannedImage* image : images)
      rows.push_back(
          {image->file, image->plan, image->pixels, std::as_bytes(std::span(image->name))});
  }
  answer.defer(groups);
}

}  // namespace pinfeed::vision::detail
