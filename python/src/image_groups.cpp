#include "image_groups.hpp"

#include <fmt/core.h>

#include <map>
#include <utility>

#include <pinfeed/error.hpp>

#include "datasets/named_errors.hpp"
#include "gpu/image_plan.hpp"
#include "gpu/simulated_stage.hpp"

namespace pinfeed::python {
namespace {

using vision::detail::ViewFormat;

/// More than a program has, unless it makes a recipe for each size of image.
constexpr std::size_t kMostKeptStages = 256;

/// A member that ViewFormat gains fails to compile here: add it to both lists.
template <class Format, class Visit>
void visit_format(Format& format, Visit visit) {
  auto& [field, width, height, channels, channels_last, dtype, mean, deviation, by_reciprocal] =
      format;
  std::apply(
      [&](auto&... member) { (visit(member), ...); },
      std::tie(width, height, channels, channels_last, dtype, mean, deviation, by_reciprocal));
}

std::vector<ViewFormat> unpack_formats(std::string_view packed, std::size_t group) {
  std::vector<ViewFormat> formats;
  while (!packed.empty()) {
    ViewFormat format{.field = fmt::format("{}.{}", group, formats.size())};
    visit_format(format, [&](auto& member) {
      packed.remove_prefix(packed.copy(reinterpret_cast<char*>(&member), sizeof member));
    });
    formats.push_back(std::move(format));
  }
  return formats;
}

/// Only a loader's launcher thread asks, so the stages end with their loader.
detail::DeferredStage stage_of_group(std::size_t group, std::string_view formats) {
  thread_local std::map<std::pair<std::size_t, std::string>, detail::DeferredStage> stages;
  std::pair key(group, std::string(formats));
  if (const auto found = stages.find(key); found != stages.end()) return found->second;
  if (stages.size() == kMostKeptStages) stages.clear();
  namespace gpu = vision::detail::gpu;
  const DeviceStage stage =
      gpu::also_for_simulated_gpus(gpu::image_stage(unpack_formats(formats, group), 0));
  const gpu::SlotFields names(stage.outputs.front().name);
  return stages[std::move(key)] = {stage, {names.file, names.plan, names.pixels}};
}

void repair_row(const detail::DeferredRow& row, std::size_t number, std::span<std::byte> plan,
                const detail::DeferredHooks::Room& room) {
  try {
    vision::detail::gpu::repair_image(row.file, plan, room);
  } catch (const SampleError& error) {
    const std::string name(reinterpret_cast<const char*>(row.name.data()), row.name.size());
    vision::detail::throw_with_name(
        error, !name.empty() ? name
                             : fmt::format("the batch's image {}, a file of {} bytes", number,
                                           row.file.size()));
  }
}

}  // namespace

const detail::DeferredHooks kImageHooks{stage_of_group, repair_row};

std::string pack_formats(std::span<const ViewFormat> formats) {
  std::string packed;
  for (const ViewFormat& format : formats) {
    visit_format(format, [&](const auto& member) {
      packed.append(reinterpret_cast<const char*>(&member), sizeof member);
    });
  }
  return packed;
}

}  // namespace pinfeed::python
