// usage, in data/: release_vision cpu|cuda. Prints digests, which no device changes.

#include <algorithm>

#include <pinfeed/vision.hpp>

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
      {"eval, upright", {eval_transform(14), {.exif_orientation = true}}},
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
      {"image-list", ImageFolder(pf::FileList::read_list(
                                     "list.csv", {.path_column = "file", .label_column = "kind"}),
                                 train)},
      {"saved-image-folder",
       ImageFolder(pf::FileList::load("../recorded/photos.index", "photos"), train)},
      {"image-shards", ImageShards("shards/*.tar", train)},
      {"saved-image-shards", ImageShards(pf::TarIndex::load("../recorded/shards.index", "shards"),
                                         train, {"png;jpg", "cls"})},
      {"own-images", OwnImages{}}};
  for (const auto& [name, source] : sources) print_run_and_rest(name, source, options);
}

void print_decoded() {
  const ImageFolder photos("photos", eval_transform());
  for (std::size_t i = 0; i < photos.size(); ++i) {
    const Image image = read_image(photos.path(i));
    Digest digest;
    digest.add(std::string(image.pixels.begin(), image.pixels.end()) + std::to_string(image.width));
    digest.print(std::string(photos.files().name(i)));
  }
}

}  // namespace

int main(int argc, char** argv) {
  CHECK(argc == 2);
  const bool is_gpu = std::string(argv[1]) == "cuda";
  const pf::LoaderOptions options{.batch_size = 4,
                                  .shuffle = true,
                                  .num_workers = 1,
                                  .seed = 7,
                                  .device = argv[1],
                                  .decode = is_gpu ? pf::Decode::gpu : pf::Decode::automatic};
  print_steps(options);
  print_sources(options);
  print_decoded();
}
