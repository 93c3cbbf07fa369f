#include "reference.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace pinfeed::vision::test {
namespace {

void run_script(std::string_view script, std::string_view first, std::string_view second) {
  const char* python = std::getenv("PINFEED_TEST_PYTHON");
  const std::string command =
      fmt::format("'{}' tests/vision/{} '{}' '{}'", python != nullptr ? python : "/usr/bin/python3",
                  script, first, second);
  if (std::system(command.c_str()) != 0) {
    throw std::runtime_error(command + " failed. It needs Pillow and NumPy.");
  }
}

std::vector<Outcome> run_pillow(const std::string& jobs) {
  const TempFolder folder;
  const std::string output = folder.path() / "results";
  run_script("pillow_reference.py", folder.write("jobs", jobs).string(), output);
  const std::string results = read_file(output);
  std::vector<Outcome> outcomes;
  for (std::size_t at = 0; at < results.size();) {
    Outcome& outcome = outcomes.emplace_back();
    std::array<std::int32_t, 3> sizes{};
    std::memcpy(sizes.data(), &results[at], sizeof sizes);
    std::memcpy(outcome.geometry.data(), &results[at + sizeof sizes], sizeof outcome.geometry);
    at += sizeof sizes + sizeof outcome.geometry;
    outcome.size = {sizes[1], sizes[0]};
    outcome.bytes = results.substr(at, sizes[2]);
    at += outcome.bytes.size();
  }
  return outcomes;
}

template <class Resizing>
int kernel_of(const Resizing& step) {
  return static_cast<int>(step.interpolation) + (step.as_pillow_13 ? 2 : 0);
}

/// A step as pillow_reference.py takes it.
struct StepAsJson {
  std::string operator()(const Resize& step) const {
    return fmt::format(R"(["resize", {}, {}, {}])", step.short_side, kernel_of(step),
                       step.max_long_side);
  }
  std::string operator()(const ResizeTo& step) const {
    return fmt::format(R"(["resize_to", {}, {}, {}])", step.size.height, step.size.width,
                       kernel_of(step));
  }
  std::string operator()(const CenterCrop& step) const {
    return fmt::format(R"(["center_crop", {}, {}])", step.size.height, step.size.width);
  }
  std::string operator()(const RandomResizedCrop& step) const {
    return fmt::format(R"(["random_resized_crop", {}, {}, {}, [{}], [{}]])", step.size.height,
                       step.size.width, kernel_of(step), fmt::join(step.scale, ", "),
                       fmt::join(step.ratio, ", "));
  }
  std::string operator()(const RandomCrop& step) const {
    return fmt::format(R"(["random_crop", {}, {}, {}])", step.size.height, step.size.width,
                       step.padding);
  }
  std::string operator()(const RandomHorizontalFlip& step) const {
    return fmt::format(R"(["flip", 0, {}])", step.probability);
  }
  std::string operator()(const RandomVerticalFlip& step) const {
    return fmt::format(R"(["flip", 1, {}])", step.probability);
  }
  std::string operator()(const Grayscale& step) const {
    return fmt::format(R"(["grey", {}])", step.channels);
  }
  std::string operator()(const Apply& /*step*/) const { return R"(["invert"])"; }
  template <class Other>
  std::string operator()(const Other& /*step*/) const {
    throw std::logic_error("tests/python compares this step with torchvision");
  }
};

std::string transform_as_json(const Transform& transform) {
  Normalize normalize{{0}, {1}};
  std::vector<std::string> steps;
  for (const Step& step : transform.steps) {
    if (const auto* given = std::get_if<Normalize>(&step)) {
      normalize = *given;
    } else {
      steps.push_back(std::visit(StepAsJson(), step));
    }
  }
  return fmt::format(R"("steps": [{}], "dtype": "{}", "planar": {}, "mean": [{}], "std": [{}])",
                     fmt::join(steps, ", "), name_of(transform.dtype),
                     transform.layout == Layout::nchw, fmt::join(normalize.mean, ", "),
                     fmt::join(normalize.std, ", "));
}

/// A user's data set on an ImagePipeline, which also tells the seed of each sample's draws.
struct SeedTellingImages {
  Paths files;
  ImagePipeline pipeline;

  std::size_t size() const { return files.size(); }
  void prepare(const LoaderInfo& loader) { pipeline.prepare(loader); }
  std::vector<DeviceStage> device_stages() const { return pipeline.device_stages(); }
  Schema schema() const {
    Schema schema = pipeline.schema();
    schema.push_back({"seed", DType::uint64, {}});
    return schema;
  }
  void get(std::size_t index, Sample& out) const {
    out.field<std::uint64_t>("seed")[0] = Rng(out.rng())();
    const std::string file = read_file(files[index]);
    pipeline.load(std::as_bytes(std::span(file)), out);
  }
};

template <class T>
std::vector<T> values_of(const Tensor& tensor) {
  std::vector<T> values(tensor.size_bytes() / sizeof(T));
  tensor.copy_to_host(std::as_writable_bytes(std::span(values)));
  return values;
}

void store_view(const Batch& batch, const std::string& field, std::vector<Outcome>& outcomes,
                std::size_t stride, std::size_t offset) {
  const std::string bytes = bytes_of(batch[field]);
  const auto crops = values_of<float>(batch[field + "_crop"]);
  const auto flips = values_of<std::uint8_t>(batch[field + "_flip"]);
  const auto seeds = values_of<std::uint64_t>(batch["seed"]);
  const std::size_t row_bytes = bytes.size() / batch.size();
  for (std::size_t row = 0; row < batch.size(); ++row) {
    if (std::ranges::count(batch.skipped_rows(), row) != 0) continue;
    Outcome& outcome = outcomes[batch.indices()[row] * stride + offset];
    outcome.bytes = bytes.substr(row * row_bytes, row_bytes);
    std::copy_n(&crops[4 * row], 4, outcome.geometry.begin());
    std::copy_n(&flips[2 * row], 2, outcome.geometry.begin() + 4);
    outcome.seed = seeds[row];
  }
}

Step random_step(Rng& rng, bool fixes_size) {
  const auto side = [&] { return 1 + static_cast<int>(rng.below(70)); };
  const Size size{side(), side()};
  const auto kernel = static_cast<Interpolation>(rng.below(2));
  const bool as_13 = rng.below(2) == 0;
  switch (rng.below(fixes_size ? 4 : 9)) {
    case 0:
      return ResizeTo{size, kernel, as_13};
    case 1:
      return CenterCrop{size};
    case 2:
      return RandomResizedCrop{.size = size, .interpolation = kernel, .as_pillow_13 = as_13};
    case 3:
      return RandomCrop{size, static_cast<int>(rng.below(3) * 9), true};
    case 4:
      return Resize{size.width, kernel, rng.below(2) == 0 ? 0 : size.width + size.height, as_13};
    case 5:
      return RandomHorizontalFlip{0.7};
    case 6:
      return RandomVerticalFlip{0.7};
    case 7:
      return Grayscale{rng.below(2) == 0 ? 1 : 3};
    default:
      return invert_step();
  }
}

}  // namespace

Paths files_below(const std::filesystem::path& folder) {
  Paths files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

Paths make_images(std::string_view kind, const TempFolder& folder) {
  run_script("make_images.py", kind, folder.path().string());
  return files_below(folder.path());
}

Image textured_image(int width, int height, std::uint64_t seed) {
  Image image{width, height, 3, {}};
  Rng rng(seed);
  for (int i = 0; i < width * height * 3; ++i) {
    const int x = i / 3 % width;
    const int y = i / 3 / width;
    image.pixels.push_back(static_cast<std::uint8_t>(x * (1 + i % 3) + y * 5 + rng.below(60)));
  }
  return image;
}

Image decode_text(std::string_view file, const DecodeOptions& options) {
  return decode_image(std::as_bytes(std::span(file)), options);
}

std::string bytes_of(const Tensor& tensor) {
  std::string bytes(tensor.size_bytes(), '\0');
  tensor.copy_to_host(std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

Apply invert_step() {
  return {[](Image& image, Rng&) {
    for (std::uint8_t& level : image.pixels) level = 255 - level;
  }};
}

std::vector<Outcome> load_views(const Paths& files, std::vector<Transform> views,
                                const DecodeOptions& decode, LoaderOptions options) {
  for (std::size_t i = 0; i < views.size(); ++i) {
    views[i].field = "view" + std::to_string(i);
    views[i].record_geometry = true;
  }
  options.batch_size = 16;
  options.on_error = OnError::skip;
  if (options.num_workers.is_automatic()) options.num_workers = 0;
  const pinfeed::test::CapturedLog skips;
  DataLoader loader(SeedTellingImages{files, {views, decode}}, options);
  std::vector<Outcome> outcomes(files.size() * views.size());
  for (const Batch& batch : loader.epoch(0)) {
    for (std::size_t i = 0; i < views.size(); ++i) {
      store_view(batch, views[i].field, outcomes, views.size(), i);
    }
  }
  return outcomes;
}

std::vector<Outcome> decode_with_pillow(const Paths& files, bool exif_orientation) {
  std::string jobs;
  for (const std::string& file : files) {
    jobs += fmt::format("{{\"path\": \"{}\", \"exif\": {}}}\n", file, exif_orientation);
  }
  return run_pillow(jobs);
}

std::size_t expect_views_equal_pillow(const Paths& files, const std::vector<Transform>& views,
                                      const DecodeOptions& decode, const LoaderOptions& options) {
  const std::vector<Outcome> ours = load_views(files, views, decode, options);
  std::vector<std::string> jobs;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    jobs.push_back(fmt::format("{{\"path\": \"{}\", \"exif\": {}, \"seed\": {}, \"view\": {}, {}}}",
                               files[i / views.size()], decode.exif_orientation, ours[i].seed,
                               i % views.size(), transform_as_json(views[i % views.size()])));
  }
  const std::vector<Outcome> pillows = run_pillow(fmt::format("{}\n", fmt::join(jobs, "\n")));
  std::size_t refused = 0;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    EXPECT_TRUE(ours[i].bytes == pillows.at(i).bytes)
        << ours[i].bytes.size() << " bytes and Pillow's " << pillows[i].bytes.size()
        << " differ for " << jobs[i];
    EXPECT_THAT(ours[i].geometry,
                testing::Pointwise(testing::DoubleNear(0.01), pillows[i].geometry))
        << jobs[i];
    refused += ours[i].bytes.empty() ? 1 : 0;
  }
  return refused / views.size();
}

std::vector<Transform> random_chains(int count, std::uint64_t seed) {
  Rng rng(seed);
  std::vector<Transform> chains(count, {.dtype = DType::uint8});
  for (Transform& chain : chains) {
    const std::uint64_t length = 1 + rng.below(5);
    const std::uint64_t fixing = rng.below(length);
    for (std::uint64_t i = 0; i < length; ++i) chain.steps.push_back(random_step(rng, i == fixing));
    chain.layout = static_cast<Layout>(rng.below(2));
  }
  return chains;
}

}  // namespace pinfeed::vision::test
