#pragma once

#include <span>
#include <string>

#include <pinfeed/device_stage.hpp>

#include "program/view_format.hpp"

namespace pinfeed::vision::detail::gpu {

/// The variable-length fields that hold a table's two blocks.
struct TableFields {
  /// `name` tells them from those of the sample's other images.
  explicit TableFields(const std::string& name)
      : files("_files_" + name), table("_table_" + name) {}

  std::string files;
  std::string table;
};

/// For a table in each row, whose tensors are that row of each view. It consumes the TableFields
/// that are named after the first view.
DeviceStage image_stage(std::span<const ViewFormat> views, std::size_t sync_points_bytes);

/// For one table that makes the tensors of a whole batch. Each becomes a field of bytes, named by
/// its number, and each source counts as a row.
DeviceStage whole_batch_stage();

}  // namespace pinfeed::vision::detail::gpu
