#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include <pinfeed/data_loader.hpp>

#include "command.hpp"
#include "data_flags.hpp"
#include "json.hpp"
#include "loader_flags.hpp"
#include "output.hpp"
#include "overlay.hpp"

namespace pinfeed::cli {
namespace {

/// The first uint8 field of [height, width], or of [height, width, 1 or 3].
const Field& picture_field(const Schema& schema) {
  for (const Field& field : schema) {
    const Shape& shape = field.shape;
    const bool fits = shape.size() == 2 || (shape.size() == 3 && (shape[2] == 1 || shape[2] == 3));
    if (field.dtype == DType::uint8 && fits && shape[0] > 0 && shape[1] > 0) return field;
  }
  throw Error(
      "there is nothing to show: the data has no images, and no uint8 array whose rows are "
      "[height, width] or [height, width, 3].\n  pinfeed dump writes any field.");
}

template <class T>
std::vector<T> host_values(const Tensor& tensor) {
  std::vector<T> values(tensor.element_count());
  tensor.copy_to_host(std::as_writable_bytes(std::span(values)));
  return values;
}

/// Undoes the Normalize that every recipe has. Erasing comes after that, so only floats show it.
std::vector<std::uint8_t> levels_of(const Tensor& tensor) {
  if (tensor.dtype() == DType::uint8) return host_values<std::uint8_t>(tensor);
  const vision::Normalize normalize;
  const std::vector<float> values = host_values<float>(tensor);
  std::vector<std::uint8_t> levels(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const float level = 255 * (values[i] * normalize.std[i % 3] + normalize.mean[i % 3]);
    levels[i] = static_cast<std::uint8_t>(std::clamp(std::lround(level), 0L, 255L));
  }
  return levels;
}

/// One for each row of a field whose channels are last. Of clips, it takes that frame of each.
std::vector<vision::Image> pictures_in(const Tensor& tensor, std::span<const std::uint8_t> levels,
                                       std::optional<int> frame = {}) {
  const auto extent = [&](std::size_t axis) {
    axis += axis > 0 && frame ? 1 : 0;
    return axis < tensor.shape().size() ? static_cast<int>(tensor.shape()[axis]) : 1;
  };
  const std::ptrdiff_t bytes = std::ptrdiff_t{extent(1)} * extent(2) * extent(3);
  std::vector<vision::Image> pictures;
  for (int row = 0; row < extent(0); ++row) {
    const auto first =
        levels.begin() + row * (std::ssize(levels) / extent(0)) + frame.value_or(0) * bytes;
    pictures.push_back({extent(2), extent(1), extent(3), {first, first + bytes}});
  }
  return pictures;
}

/// `prefix` is what the names of this view's annotations start with.
void draw_annotations(std::vector<vision::Image>& pictures, const Batch& batch,
                      const std::string& prefix, const vision::AnnotationFiles& files) {
  if (!files.masks.empty()) {
    const auto masks = host_values<std::uint8_t>(batch[prefix + "mask"]);
    const std::size_t bytes = masks.size() / pictures.size();
    for (std::size_t row = 0; row < pictures.size(); ++row)
      draw_mask(pictures[row], std::span(masks).subspan(row * bytes, bytes), files.mask_fill);
  }
  if (files.coco.empty()) return;
  const auto offsets = host_values<std::int64_t>(batch[prefix + "boxes_offsets"]);
  const auto boxes = host_values<float>(batch[prefix + "boxes"]);
  const auto labels = host_values<std::int64_t>(batch[prefix + "labels"]);
  const auto found = std::ranges::find(batch.fields(), prefix + "keypoints", &Tensor::name);
  const auto points =
      found == batch.fields().end() ? std::vector<float>() : host_values<float>(*found);
  for (std::size_t row = 0; row < pictures.size(); ++row) {
    for (std::int64_t i = offsets[row]; i < offsets[row + 1]; ++i) {
      const std::size_t each = points.size() / labels.size();
      draw_box(pictures[row], std::span(boxes).subspan(i * 4, 4), labels[i]);
      draw_keypoints(pictures[row], std::span(points).subspan(i * each, each), labels[i]);
    }
  }
}

/// Row by row, on white. A sample's views or frames lie side by side. With one view, the grid is as
/// square as it can be.
vision::Image picture_grid(const std::vector<std::vector<vision::Image>>& views) {
  constexpr std::size_t kGap = 2;
  const std::size_t count = views.front().size();
  const std::size_t channels = views.front().front().channels;
  std::size_t cell_width = 0;
  std::size_t cell_height = 0;
  for (const std::vector<vision::Image>& view : views) {
    cell_width += view.front().width + kGap;
    cell_height = std::max(cell_height, view.front().height + kGap);
  }
  const std::size_t columns =
      views.size() > 1 ? 1
                       : static_cast<std::size_t>(std::ceil(std::sqrt(static_cast<double>(count))));
  const std::size_t grid_width = columns * cell_width + kGap;
  const std::size_t grid_height = (count + columns - 1) / columns * cell_height + kGap;

  vision::Image grid{static_cast<int>(grid_width), static_cast<int>(grid_height),
                     static_cast<int>(channels),
                     std::vector<std::uint8_t>(grid_width * grid_height * channels, 255)};
  for (std::size_t i = 0; i < count; ++i) {
    std::size_t left = kGap + i % columns * cell_width;
    const std::size_t top = kGap + i / columns * cell_height;
    for (const std::vector<vision::Image>& view : views) {
      const std::size_t row_bytes = view[i].width * channels;
      for (int y = 0; y < view[i].height; ++y) {
        std::copy_n(&view[i].pixels[y * row_bytes], row_bytes,
                    &grid.pixels[((top + y) * grid_width + left) * channels]);
      }
      left += view[i].width + kGap;
    }
  }
  return grid;
}

class PreviewCommand final : public Command {
 public:
  std::string summary() const override {
    return "Draw one batch, after its transforms, as a PNG grid";
  }

  void declare(Flags& flags) override {
    loader_.options.batch_size = 16;
    flags.text("--out", "FILE", file_, "The PNG file to write").is_required = true;
    flags.json(json_);
    data_.declare(flags);
    data_.declare_transform(flags);
    loader_.declare(flags);
  }

  ExitCode run() override {
    for (const std::string& input : data_.paths) refuse_to_overwrite(input, file_);
    if (const auto ending = std::filesystem::path(file_).extension();
        !ending.empty() && ending != ".png" && ending != ".PNG") {
      throw UsageError("--out: a preview is a PNG file, so its name must end in .png");
    }
    // It holds every level exactly.
    if (data_.dtype != DType::uint8) data_.dtype = DType::float32;
    data_.layout = vision::Layout::nhwc;
    const Data data = data_.open();
    DataLoader loader(dataset_of(data), data_.with_order(loader_.options, data));
    const std::vector<std::string> fields = fields_to_show(data, loader.schema());
    const std::optional<Batch> batch = loader.epoch(0).next();
    if (!batch)
      throw Error("there is no batch to show.\n  Lower --batch-size, or leave out --drop-last.");

    std::vector<std::vector<vision::Image>> views;
    for (const std::string& field : fields) {
      const Tensor& tensor = (*batch)[field];
      const std::vector<std::uint8_t> levels = levels_of(tensor);
      if (std::holds_alternative<video::VideoFolder>(data)) {
        for (int frame = 0; frame < data_.clips.frames; ++frame)
          views.push_back(pictures_in(tensor, levels, frame));
        continue;
      }
      views.push_back(pictures_in(tensor, levels));
      draw_annotations(views.back(), *batch, views.size() == 1 ? "" : field + "_",
                       data_.annotations);
    }
    const vision::Image grid = picture_grid(views);
    vision::write_png(file_, grid);
    if (json_) {
      print_json({{"samples", batch->size()},
                  {"width", grid.width},
                  {"height", grid.height},
                  {"indices", std::vector(batch->indices().begin(), batch->indices().end())}});
    } else {
      tell(fmt::format("drew {} samples in {}.", batch->size(), file_));
    }
    return kDone;
  }

 private:
  std::vector<std::string> fields_to_show(const Data& data, const Schema& schema) const {
    if (std::holds_alternative<Arrays>(data) || std::holds_alternative<RawShards>(data))
      return {picture_field(schema).name};
    std::vector<std::string> fields;
    for (const vision::Transform& view : data_.views()) fields.push_back(view.field);
    if (std::holds_alternative<video::VideoFolder>(data)) fields.front() = "video";
    return fields;
  }

  DataFlags data_;
  LoaderFlags loader_;
  std::string file_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_preview_command() { return std::make_unique<PreviewCommand>(); }

}  // namespace pinfeed::cli
