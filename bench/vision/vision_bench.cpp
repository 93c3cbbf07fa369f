// The CPU path on one core, stage by stage: vision_bench [--benchmark_...] CLASS_FOLDERS

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdio>

#include <pinfeed/detail/input_file.hpp>
#include <pinfeed/detail/named_recipes.hpp>
#include <pinfeed/pinfeed.hpp>
#include <pinfeed/vision.hpp>

#include "datasets/mixing/mix_args.hpp"
#include "datasets/recipe.hpp"
#include "render/cpu/operation_loops.hpp"

namespace pinfeed::vision {
namespace {

/// How far each image is taken.
enum class Depth { draws, entropy, decode, resize };

/// For the depth `entropy` it asks for the last pixel of the crop. That leaves little but the
/// entropy decoding of the rows down to it, which no crop avoids.
void take_to(Depth depth, detail::FileBytes file, const detail::Program& program) {
  const detail::ImageHeader header = detail::read_image_header(file, {});
  detail::Rect area = program.read_area(header.size);
  if (depth == Depth::entropy) area = {area.x, area.y + area.height - 1, 1, 1};
  detail::Renderer& renderer = detail::thread_renderer();
  const detail::HeldPicture decoded =
      renderer.hold([&](auto& memory) { return header.codec->decode(file, header, area, memory); });
  if (depth == Depth::resize) benchmark::DoNotOptimize(renderer.render(decoded, program));
}

/// From the files in the page cache, each with new draws.
void run_stages(benchmark::State& state, const FileList& files, Depth depth) {
  const detail::Recipe recipe({train_transform(224)}, {});
  detail::RecipeRun run;
  detail::Scratch<std::byte> memory;
  Rng rng;
  while (state.KeepRunningBatch(static_cast<std::int64_t>(files.size()))) {
    for (std::size_t index = 0; index < files.size(); ++index) {
      const auto input = storage::InputFile::of_sample(files.path(index));
      const std::span file(memory.take(input.size_bytes()), input.size_bytes());
      input.read_at(0, file);
      run.draw(recipe, detail::FileBytes(file), Rng(rng()));
      if (depth != Depth::draws) take_to(depth, detail::FileBytes(file), run.view(0).program());
    }
  }
  state.SetItemsProcessed(state.iterations());
}

/// From the files to batches, on the calling thread.
void run_loader(benchmark::State& state, const FileList& files, const ImagePipeline& images) {
  DataLoader loader(ImageFolder(files, images),
                    {.batch_size = 50, .shuffle = true, .num_workers = 0});
  for (int epoch = 0; state.KeepRunningBatch(static_cast<std::int64_t>(files.size())); ++epoch) {
    for (const Batch& batch : loader.epoch(epoch)) benchmark::DoNotOptimize(batch.size());
  }
  state.SetItemsProcessed(state.iterations());
}

/// On 224 x 224 pixels of noise.
void run_one_operation(benchmark::State& state, const detail::Operation& operation,
                       detail::Loops loops) {
  detail::Scratch<detail::Pixel> before;
  detail::Scratch<detail::Pixel> after;
  const auto image = detail::Picture::allocate(224, before);
  std::generate_n(image.pixels, detail::pixel_count(image.size), Rng());
  while (state.KeepRunning()) {
    benchmark::DoNotOptimize(detail::run_operation(operation, image, {}, nullptr, after, loops));
  }
}

void register_operations() {
  const detail::Affine turn{0.96, 0.28, -27, -0.28, 0.96, 36};
  detail::NearestWarpOp nearest{224, {}, 0};
  std::ranges::transform(turn, nearest.m.begin(),
                         [](double x) { return static_cast<std::int32_t>(x * 65536); });
  const std::vector<std::pair<std::string, detail::Operation>> operations{
      {"brightness", detail::BrightnessOp{1.3F}},
      {"contrast", detail::ContrastOp{1.3F}},
      {"saturation", detail::SaturationOp{1.3F}},
      {"hue", detail::HueOp{20}},
      {"sharpness", detail::SharpnessOp{1.3F}},
      {"box_blur", detail::BoxBlurOp::for_sigma(1.5F, false)},
      {"nearest_warp", nearest},
      {"bilinear_warp", detail::FilteredWarpOp{224, turn, false, 0}},
      {"bicubic_warp", detail::FilteredWarpOp{224, turn, true, 0}}};
  for (const auto& [name, operation] : operations) {
    for (const bool is_plain : {true, false}) {
      benchmark::RegisterBenchmark(
          ("operations/" + name + (is_plain ? "/plain" : "/fastest")).c_str(), run_one_operation,
          operation, is_plain ? detail::Loops::plain : detail::Loops::fastest)
          ->Unit(benchmark::kMicrosecond);
    }
  }
}

/// A batch of 256 x 3 x 224 x 224 in each iteration, to bfloat16.
void run_mixing(benchmark::State& state, detail::MixKind kind, Pairing pairing) {
  detail::MixArgs job{.dtype = DType::bfloat16,
                      .pairing = pairing,
                      .kind = kind,
                      .rows = 256,
                      .row_elements = 3 * 224 * 224,
                      .line_elements = 224,
                      .height = 224,
                      .classes = 1000,
                      .box_lines = {30, 160},
                      .box_elements = {50, 180}};
  const std::vector<float> images(std::size_t{job.rows} * job.row_elements, 1);
  const std::vector<std::int64_t> labels(job.rows);
  std::vector<bfloat16> mixed(images.size());
  std::vector<float> soft_labels(std::size_t{job.rows} * job.classes);
  job.images = images.data();
  job.labels = labels.data();
  job.mixed_images = mixed.data();
  job.soft_labels = soft_labels.data();
  while (state.KeepRunning()) detail::mix_on_cpu(job);
}

void register_all(const FileList& files) {
  const auto add = [&](const std::string& name, auto function, const auto& argument) {
    benchmark::RegisterBenchmark(name.c_str(), function, files, argument)
        ->Unit(benchmark::kMicrosecond);
  };
  add("stages/read_and_draw", run_stages, Depth::draws);
  add("stages/and_entropy_decode", run_stages, Depth::entropy);
  add("stages/and_decode_the_crop", run_stages, Depth::decode);
  add("stages/and_resize", run_stages, Depth::resize);
  add("loader/train_float32", run_loader, train_transform(224));
  add("loader/train_bfloat16", run_loader, train_transform(224, DType::bfloat16));
  add("loader/train_uint8_nhwc", run_loader, train_transform(224, DType::uint8, Layout::nhwc));
  add("loader/eval_float32", run_loader, eval_transform(224));

  using enum detail::NamedRecipe;
  for (const auto& [name, recipe] : {std::pair{"recipes/randaugment", randaugment},
                                     {"recipes/timm", timm},
                                     {"recipes/dino", dino}}) {
    for (const auto& [suffix, arithmetic] :
         {std::pair("", Arithmetic::pillow_12), std::pair("_pillow_13", Arithmetic::pillow_13),
          std::pair("_torch", Arithmetic::torch)}) {
      add(std::string(name) + suffix, run_loader,
          detail::views_of(recipe, 224, DType::bfloat16, Layout::nchw, arithmetic));
    }
  }
  benchmark::RegisterBenchmark("mixing/mixup", run_mixing, detail::MixKind::mixup,
                               Pairing::torchvision)
      ->Unit(benchmark::kMillisecond);
  benchmark::RegisterBenchmark("mixing/cutmix_as_timm", run_mixing, detail::MixKind::cutmix,
                               Pairing::timm)
      ->Unit(benchmark::kMillisecond);
}

}  // namespace
}  // namespace pinfeed::vision

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (argc != 2) {
    std::fputs("usage: vision_bench [--benchmark_...] CLASS_FOLDERS\n", stderr);
    return 2;
  }
  try {
    pinfeed::vision::register_all(pinfeed::FileList::scan_classes(argv[1]));
    pinfeed::vision::register_operations();
    benchmark::RunSpecifiedBenchmarks();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
  return 0;
}
