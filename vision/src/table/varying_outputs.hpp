#pragma once

#include <span>
#include <vector>

#include <pinfeed/device_stage.hpp>

#include "program/view_format.hpp"
#include "table/table_writer.hpp"

// A worker cannot know how large its batch's other images are. So it places each image as if that
// filled its tensor, and the stage moves it into the padded row.

namespace pinfeed::vision::detail {

inline bool any_varies(std::span<const ViewFormat> outputs) {
  return std::ranges::any_of(outputs, &ViewFormat::varies);
}

/// For a worker: adds the next output's tensor, with `image` in it. If the output varies, a
/// constant in the layer below tells what it is padded with.
void place_output(TableWriter& table, const ViewFormat& output, Placement image);

/// The fields of one batch of which some depend on the sizes of its images.
class VaryingOutputs {
 public:
  /// Reads the sizes from each row of the field `table`, and adds the fields that vary. Throws
  /// Error.
  VaryingOutputs(StageBatch& batch, std::span<const ViewFormat> outputs, const std::string& table);

  /// What to write in place of the row's own placements, and where.
  struct Row {
    std::vector<Placement> placements;
    std::vector<std::byte*> tensors;
  };
  Row row(std::size_t number) const;

  /// For a loader on the CPU, whose workers have left only the placing.
  void place_on_cpu() const;

 private:
  struct Output {
    /// One of each for every row.
    std::vector<Size> rooms;
    std::vector<std::byte*> memory;
  };

  void read_sizes(std::size_t row);
  static void allocate(StageBatch& batch, const ViewFormat& format, Output& output);

  std::span<const ViewFormat> formats_;
  std::vector<ImageTable> tables_;
  std::vector<Output> outputs_;
};

}  // namespace pinfeed::vision::detail
