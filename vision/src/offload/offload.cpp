#include "offload/offload.hpp"

#include <fmt/core.h>

#include <pinfeed/error.hpp>

namespace pinfeed::vision::detail {
namespace {

constexpr std::string_view kFileField = "_file";

std::string pixel_field(const ViewFormat& view) { return "_pixels_" + view.field; }

}  // namespace

Schema offload_fields(std::span<const ViewFormat> views) {
  Schema fields{{std::string(kFileField), DType::uint8, {variable}}};
  for (const ViewFormat& view : views)
    fields.push_back({pixel_field(view), DType::uint8, {variable}});
  return fields;
}

DeviceStage offload_stage(std::span<const ViewFormat> views) {
  DeviceStage stage{.name = "decode"};
  for (const Field& field : offload_fields(views)) stage.consumes.push_back(field.name);
  for (const ViewFormat& view : views) {
    stage.outputs.push_back({view.field, view.dtype,
                             view.channels_last ? Shape{view.height, view.width, view.channels}
                                                : Shape{view.channels, view.height, view.width}});
  }
  stage.run = [](StageBatch&) { throw Error("the image kernels are not in this build"); };
  return stage;
}

std::span<std::byte> file_buffer(Sample& out, std::size_t size_bytes) {
  return out.bytes(kFileField, size_bytes);
}

bool offload_jpeg(Sample& /*out*/, std::span<const std::byte> /*file*/,
                  std::span<const ViewPlan> /*plans*/) {
  return false;
}

std::span<std::uint8_t> pixel_buffer(Sample& out, std::span<const ViewFormat> views,
                                     std::size_t view) {
  const ViewFormat& format = views[view];
  const auto size = static_cast<std::size_t>(format.width) * format.height * format.channels;
  return {reinterpret_cast<std::uint8_t*>(out.bytes(pixel_field(format), size).data()), size};
}

}  // namespace pinfeed::vision::detail
