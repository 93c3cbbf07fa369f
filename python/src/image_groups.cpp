#include "image_groups.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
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

struct ImageRecord {
  SlotRegion file;
  SlotRegion plan;
  SlotRegion pixels;
  SlotRegion name;
  bool needs_repair = false;
};

struct GroupRecord {
  SlotRegion formats;
  /// An array of ImageRecord.
  SlotRegion images;
};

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
const DeviceStage& stage_of_group(std::size_t group, std::string_view formats) {
  thread_local std::map<std::pair<std::size_t, std::string>, DeviceStage> stages;
  std::pair key(group, std::string(formats));
  if (const auto found = stages.find(key); found != stages.end()) return found->second;
  if (stages.size() == kMostKeptStages) stages.clear();
  namespace gpu = vision::detail::gpu;
  DeviceStage stage =
      gpu::also_for_simulated_gpus(gpu::image_stage(unpack_formats(formats, group), 0));
  return stages.emplace(std::move(key), std::move(stage)).first->second;
}

/// One block for each image, so that the ring can tell from the first few what the batch will take.
ImageRecord store_image(const ImageParts& image, std::size_t image_count, detail::Run& run) {
  const std::array parts{image.file, image.plan, image.pixels, image.name};
  std::size_t size_bytes = 0;
  for (const auto& part : parts) size_bytes += detail::Ring::aligned(part.size());
  const detail::ArenaBlock block = run.allocate(size_bytes, image_count);
  std::size_t used_bytes = 0;
  const auto put = [&](std::span<const std::byte> part) {
    const std::size_t at =
        std::exchange(used_bytes, used_bytes + detail::Ring::aligned(part.size()));
    std::ranges::copy(part, block.bytes.data() + at);
    return SlotRegion{block.offset + at, part.size(), true};
  };
  return {put(image.file), put(image.plan), put(image.pixels), put(image.name)};
}

}  // namespace

std::string pack_formats(std::span<const ViewFormat> formats) {
  std::string packed;
  for (const ViewFormat& format : formats) {
    visit_format(format, [&](const auto& member) {
      packed.append(reinterpret_cast<const char*>(&member), sizeof member);
    });
  }
  return packed;
}

void store_images(std::span<const ImageGroup> groups, RequestAnswer& answer) {
  std::size_t image_count = 0;
  for (const ImageGroup& group : groups) image_count += group.images.size();
  std::vector<GroupRecord> table;
  std::vector<ImageRecord> images;
  for (const ImageGroup& group : groups) {
    images.clear();
    for (const ImageParts& image : group.images) {
      images.push_back(store_image(image, image_count, answer.run()));
    }
    table.push_back({answer.store(group.formats), answer.store(std::as_bytes(std::span(images)))});
  }
  answer.record().image_groups = answer.store(std::as_bytes(std::span(table)));
}

void repair_images(RequestAnswer& answer) {
  for (const GroupRecord& group : array_in<GroupRecord>(answer.at(answer.record().image_groups))) {
    const std::span<ImageRecord> images = array_in<ImageRecord>(answer.at(group.images));
    for (std::size_t row = 0; row < images.size(); ++row) {
      ImageRecord& image = images[row];
      if (!image.needs_repair) continue;
      const auto room = [&](std::size_t size_bytes) {
        const detail::ArenaBlock block = answer.run().allocate(size_bytes, 1);
        image.pixels = {block.offset, size_bytes, true};
        return block.bytes;
      };
      try {
        vision::detail::gpu::repair_image(answer.at(image.file), answer.at(image.plan), room);
      } catch (const SampleError& error) {
        const std::string name(text_in(answer.at(image.name)));
        vision::detail::throw_with_name(
            error, !name.empty() ? name
                                 : fmt::format("the batch's image {}, a file of {} bytes", row,
                                               image.file.size_bytes));
      }
      image.needs_repair = false;
    }
  }
}

void collect_images(const detail::SlotMemory& memory, const SlotRegion& table,
                    detail::SlotContents& contents) {
  for (const GroupRecord& group : array_in<GroupRecord>(find_region(memory, table))) {
    const DeviceStage& stage = contents.own_stages.emplace_back(stage_of_group(
        contents.own_stage_rows.size(), text_in(find_region(memory, group.formats))));
    const std::span<ImageRecord> images = array_in<ImageRecord>(find_region(memory, group.images));
    contents.own_stage_rows.push_back(images.size());
    const auto add_field = [&](const std::string& name, SlotRegion ImageRecord::*part) {
      detail::RaggedField& field = contents.ragged.emplace_back();
      field.field = {name, DType::uint8, {variable}};
      for (const ImageRecord& image : images) {
        const SlotRegion& region = image.*part;
        field.rows.push_back({region.offset, memory.at(region.offset, region.size_bytes)});
        field.lengths.push_back(static_cast<std::int64_t>(region.size_bytes));
      }
    };
    const vision::detail::gpu::SlotFields names(stage.outputs.front().name);
    add_field(names.file, &ImageRecord::file);
    add_field(names.plan, &ImageRecord::plan);
    add_field(names.pixels, &ImageRecord::pixels);
  }
}

void reject_images(const detail::SlotMemory& memory, const SlotRegion& table,
                   std::span<const detail::Rejection> rejections) {
  const std::span<GroupRecord> groups = array_in<GroupRecord>(find_region(memory, table));
  for (const auto& [row, stage] : rejections) {
    array_in<ImageRecord>(find_region(memory, groups[stage].images))[row].needs_repair = true;
  }
}

}  // namespace pinfeed::python
