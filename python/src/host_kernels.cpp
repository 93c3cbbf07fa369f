#include <algorithm>

#include <pinfeed/vision.hpp>

#include "bindings.hpp"
#include "gpu/batch_plan.hpp"
#include "gpu/image_plan.hpp"
#include "gpu/run.hpp"

namespace pinfeed::python {
namespace {

/// Each view's field for one JPEG. `seed` is the first draw of the sample's generator.
std::vector<nb::bytes> run_kernels_on_host(std::vector<vision::Transform> views,
                                           const nb::bytes& encoded, std::uint64_t seed) {
  namespace images = vision::detail;
  namespace gpu = images::gpu;
  const images::Recipe recipe(std::move(views), {});
  std::vector<std::byte> padded((encoded.size() + 15) / 16 * 16);
  std::copy_n(static_cast<const std::byte*>(encoded.data()), encoded.size(), padded.begin());
  const std::span<const std::byte> file(padded.data(), encoded.size());

  images::RecipeRun run;
  run.plan(recipe, images::FileBytes(file), Rng(seed));
  const gpu::PlanHeader header = gpu::choose_route(run, file);
  if (header.route != gpu::Route::gpu) throw Error("the kernels do not take this file or chain.");

  std::vector<std::vector<std::byte>> fields;
  std::vector<gpu::OutputJob> outputs;
  fields.reserve(recipe.formats.size());
  for (const images::ViewFormat& view : recipe.formats) {
    fields.emplace_back(images::pixel_count({view.height, view.width}) * view.channels *
                        size_of(view.dtype));
    outputs.push_back(gpu::describe_output(view));
    outputs.back().data = fields.back().data();
  }
  gpu::BatchPlan plan(std::move(outputs), 1);
  plan.add_jpeg(file.data(), header.jpeg, run.programs());
  const std::vector<std::byte> jobs = plan.finish();
  std::vector<std::byte> scratch(plan.scratch_bytes(), std::byte{0xA5});
  std::uint32_t rejected = 0;
  for (const auto& round : plan.rounds(jobs.data(), scratch.data(), &rejected))
    gpu::run_on_host(round);
  if (rejected != 0) throw Error("the kernels rejected this file.");

  std::vector<nb::bytes> results;
  results.reserve(fields.size());
  for (const auto& field : fields) results.emplace_back(field.data(), field.size());
  return results;
}

}  // namespace

void bind_host_kernels(nb::module_& module) {
  module.def("run_kernels_on_host", &run_kernels_on_host);
}

}  // namespace pinfeed::python
