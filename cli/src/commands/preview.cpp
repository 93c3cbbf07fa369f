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

/// Row by row, on white, in a grid that is as square as it can be.
vision::Image picture_grid(const Tensor& pictures) {
  constexpr std::size_t kGap = 2;
  const auto extent = [&](std::size_t axis) {
    return axis < pictures.shape().size() ? static_cast<std::size_t>(pictures.shape()[axis]) : 1;
  };
  const std::size_t count = extent(0);
  const std::size_t height = extent(1);
  const std::size_t width = extent(2);
  const std::size_t channels = extent(3);
  const auto columns = static_cast<std::size_t>(std::ceil(std::sqrt(static_cast<double>(count))));
  const std::size_t grid_width = columns * (width + kGap) + kGap;
  const std::size_t grid_height = (count + columns - 1) / columns * (height + kGap) + kGap;

  std::vector<std::uint8_t> pixels(pictures.element_count());
  pictures.copy_to_host(std::as_writable_bytes(std::span(pixels)));
  vision::Image grid{static_cast<int>(grid_width), static_cast<int>(grid_height),
                     static_cast<int>(channels),
                     std::vector<std::uint8_t>(grid_width * grid_height * channels, 255)};
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t left = kGap + i % columns * (width + kGap);
    const std::size_t top = kGap + i / columns * (height + kGap);
    for (std::size_t y = 0; y < height; ++y) {
      std::copy_n(&pixels[(i * height + y) * width * channels], width * channels,
                  &grid.pixels[((top + y) * grid_width + left) * channels]);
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
    // The same pixels as in any dtype and layout, before they are normalised.
    data_.dtype = DType::uint8;
    data_.layout = vision::Layout::nhwc;
    DataLoader loader(dataset_of(data_.open()), loader_.options);
    const std::string field = picture_field(loader.schema()).name;
    const std::optional<Batch> batch = loader.epoch(0).next();
    if (!batch)
      throw Error("there is no batch to show.\n  Lower --batch-size, or leave out --drop-last.");

    const vision::Image grid = picture_grid((*batch)[field]);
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
  DataFlags data_;
  LoaderFlags loader_;
  std::string file_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_preview_command() { return std::make_unique<PreviewCommand>(); }

}  // namespace pinfeed::cli
