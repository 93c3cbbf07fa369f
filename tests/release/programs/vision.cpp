// usage, in data/: release_vision cpu|cuda FOLDER. Prints digests, which no device changes.

#include <algorithm>

#include <pinfeed/vision.hpp>
#include <pinfeed/vision/check.hpp>
#include <pinfeed/vision/image.hpp>
#include <pinfeed/vision/image_folder.hpp>
#include <pinfeed/vision/image_pipeline.hpp>
#include <pinfeed/vision/image_shards.hpp>
#include <pinfeed/vision/transform.hpp>

#include "check.hpp"
#include "digest.hpp"

namespace {

namespace pf = pinfeed;
using namespace pf::vision;
using pf::DType;
constexpr auto kBicubic = Interpolation::bicubic;
constexpr auto kBilinear = Interpolation::bilinear;

/// A user's data set, which takes turns with the three ways to load.
struct OwnImages {
  pf::FileList files = pf::FileList::scan_flat("photos");
  ImagePipeline pipeline = train_transform(16);

  std::size_t size() const { return files.size(); }
  void prepare(const pf::LoaderInfo& loader) { pipeline.prepare(loader); }
  pf::Schema schema() const { return pipeline.schema(); }
  std::vector<pf::DeviceStage> device_stages() const { return pipeline.device_stages(); }
  void get(std::size_t index, pf::Sample& out) const {
    const std::string file = read_text(files.path(index));
    const auto bytes = std::as_bytes(std::span(file));
    const auto read = [&](std::span<std::byte> to) { std::ranges::copy(bytes, to.begin()); };
    if (index % 3 == 0) pipeline.load(bytes, out);
    if (index % 3 == 1) pipeline.load(bytes.size(), read, out);
    if (index % 3 == 2) pipeline.load_file(files.path(index), out);
  }
};

void mark(Image& image, pf::Rng& rng) { image.pixels.at(rng.below(image.pixels.size())) = 255; }

void fill_structs() {
  constexpr Size kSize(3, 4);
  static_assert(kSize.height == 3 && kSize.width == 4 && Size(2) == Size(2, 2));
  BOTH_WAYS(Resize, (short_side, 1), (interpolation, kBicubic), (max_long_side, 2),
            (as_pillow_13, true));
  BOTH_WAYS(ResizeTo, (size, kSize), (interpolation, kBicubic), (as_pillow_13, true));
  BOTH_WAYS(CenterCrop, (size, kSize));
  BOTH_WAYS(RandomResizedCrop, (size, kSize), (scale, {0.1, 0.2}), (ratio, {1, 2}),
            (interpolation, kBicubic), (as_pillow_13, true));
  BOTH_WAYS(RandomCrop, (size, kSize), (padding, 1), (pad_if_needed, true));
  BOTH_WAYS(RandomHorizontalFlip, (probability, 1));
  BOTH_WAYS(RandomVerticalFlip, (probability, 1));
  BOTH_WAYS(Grayscale, (channels, 3));
  BOTH_WAYS(Apply, (function, mark));
  BOTH_WAYS(Normalize, (mean, {1}), (std, {1, 2}));
  BOTH_WAYS(Transform, (steps, {Grayscale{}}), (dtype, DType::uint8), (layout, Layout::nhwc),
            (field, "f"), (record_geometry, true));
  BOTH_WAYS(Image, (width, 2), (height, 3), (channels, 1), (pixels, {1}));
  BOTH_WAYS(DecodeOptions, (exif_orientation, true), (max_pixels, 1), (max_file_bytes, 2),
            (max_header_bytes, 3), (sync_points_bytes, 4));
  BOTH_WAYS(ShardMembers, (image, "i"), (label, "l"));
  BOTH_WAYS(CheckOptions, (threads, 1), (on_progress, [](std::size_t, std::size_t) {}));
  BOTH_WAYS(Unreadable, (index, 1), (name, "n"), (reason, "r"));
  CHECK(Step(Resize{}).index() == 0 && Step(Normalize{}).index() == 9);
}

void print_steps(const pf::LoaderOptions& options) {
  const ResizeTo fit{{14, 18}};
  const std::map<std::string, std::vector<Step>> chains{
      {"Resize", {Resize{20}, CenterCrop{20}}},
      {"Resize, bicubic and capped", {Resize{20, kBicubic, 30}, CenterCrop{{30, 24}}}},
      {"Resize, Pillow 13", {Resize{12, kBilinear, 0, true}, CenterCrop{{40, 12}}}},
      {"ResizeTo", {fit}},
      {"ResizeTo, Pillow 13", {ResizeTo{{14, 18}, kBicubic, true}}},
      {"CenterCrop", {CenterCrop{{21, 30}}}},
      {"RandomResizedCrop", {RandomResizedCrop{16}}},
      {"RandomResizedCrop, Pillow 13",
       {RandomResizedCrop{{9, 17}, {0.3, 0.9}, {0.2, 2}, kBicubic, true}}},
      {"RandomCrop", {RandomCrop{20, 2, true}}},
      {"RandomHorizontalFlip", {fit, RandomHorizontalFlip{}}},
      {"RandomVerticalFlip", {RandomVerticalFlip{0.7}, fit}},
      {"Grayscale", {fit, Grayscale{}}},
      {"Grayscale, first", {Grayscale{3}, fit}},
      {"Normalize", {fit, Normalize{{0.5F}, {0.25F}}}},
      {"two resizes", {Resize{24}, RandomResizedCrop{10}, RandomCrop{8}}}};
  for (const auto& [name, steps] : chains) {
    const Transform transform{.steps = steps, .record_geometry = true};
    print_batches(name, pf::DataLoader(ImageFolder("photos", transform), options));
  }
  const std::map<std::string, ImagePipeline> pipelines{
      {"Apply", Transform{{fit, Apply{mark}, RandomHorizontalFlip{}}}},
      {"train, uint8", train_transform(16, DType::uint8, Layout::nchw)},
      {"train, float16", train_transform(16, DType::float16, Layout::nhwc)},
      {"eval, bfloat16", eval_transform(14, DType::bfloat16)},
      {"eval, upright", {eval_transform(14), {true}}},
      {"sync points", {train_transform(16), {.sync_points_bytes = 1 << 20}}},
      {"two views",
       std::vector{train_transform(16),
                   Transform{{RandomResizedCrop{8}}, DType::uint8, Layout::nhwc, "small", true}}}};
  for (const auto& [name, pipeline] : pipelines) {
    print_batches(name, pf::DataLoader(ImageFolder("photos", pipeline), options));
  }
}

void print_sources(const pf::LoaderOptions& options) {
  const Transform train = train_transform(16);
  const std::map<std::string, pf::AnyDataset> sources{
      {"image-folder", ImageFolder("photos", train)},
      {"image-list", ImageFolder(pf::FileList::read_list("list.csv", {"", "file", "kind"}), train)},
      {"saved-image-folder",
       ImageFolder(pf::FileList::load("../recorded/photos.index", "photos"), train)},
      {"image-shards", ImageShards("shards/*.tar", train)},
      {"saved-image-shards", ImageShards(pf::TarIndex::load("../recorded/shards.index", "shards"),
                                         train, {"png;jpg", "cls"})},
      {"own-images", OwnImages{}}};
  for (const auto& [name, source] : sources) print_run_and_rest(name, source, options);
}

void look_at_images(const std::string& folder) {
  const ImageFolder photos("photos", eval_transform());
  CHECK(photos.size() == 12 && photos.classes().at(2) == "cat" && photos.label(6) == 1 &&
        photos.describe(0) == photos.path(0) &&
        photos.fingerprint() == photos.files().fingerprint() &&
        !photos.pipeline().options().exif_orientation);
  const ImageShards shards("shards", ImagePipeline(eval_transform(), {.max_pixels = 1 << 20}));
  CHECK(shards.size() == shards.shards().size() && shards.has_labels() && shards.label(1) == 3 &&
        shards.members().label == "cls" && shards.pipeline().options().max_pixels == 1 << 20);
  CHECK(check(photos).empty() && check(shards, {1}).empty());

  for (std::size_t i = 0; i < photos.size(); ++i) {
    const Image image = read_image(photos.path(i));
    Digest digest;
    digest.add(std::string(image.pixels.begin(), image.pixels.end()) + std::to_string(image.width));
    digest.print(std::string(photos.files().name(i)));
  }
  const Image image = read_image("photos/ant/0.jpg", {});
  write_png(folder + "/copy.png", image);
  write_jpeg(folder + "/copy.jpg", image, 80);
  const std::string copy = read_text(folder + "/copy.png");
  CHECK(decode_image(std::as_bytes(std::span(copy))).pixels == image.pixels);
  CHECK(read_image(folder + "/copy.jpg").height == image.height);
  CHECK(throws<pf::SampleError>([] { read_image("list.csv"); }));
}

}  // namespace

int main(int argc, char** argv) {
  CHECK(argc == 3);
  const bool is_gpu = std::string(argv[1]) == "cuda";
  const pf::LoaderOptions options{.batch_size = 4,
                                  .shuffle = true,
                                  .num_workers = 1,
                                  .seed = 7,
                                  .device = argv[1],
                                  .decode = is_gpu ? pf::Decode::gpu : pf::Decode::automatic};
  fill_structs();
  print_steps(options);
  print_sources(options);
  look_at_images(argv[2]);
}
