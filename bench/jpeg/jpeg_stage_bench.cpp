// The image stage alone: from JPEG files that are on the GPU already to normalised bfloat16
// batches. Every batch is planned and decoded anew, with new draws.

#include <benchmark/benchmark.h>

#include <chrono>
#include <cstring>
#include <stdexcept>

#include <pinfeed/detail/named_recipes.hpp>

#include "datasets/recipe.hpp"
#include "photos.hpp"
#include "render/gpu/run.hpp"
#include "table/collector.hpp"

namespace pinfeed::bench_jpeg {
namespace {

namespace gpu = vision::detail::gpu;
using vision::detail::NamedRecipe;
using Views = std::vector<vision::Transform>;

constexpr std::size_t kRows = 256;
/// Drawing is the workers' job, so it is done beforehand.
constexpr std::size_t kDrawSets = 16;

Views named(NamedRecipe name, vision::Arithmetic arithmetic = vision::Arithmetic::pillow_12) {
  return views_of(name, 224, DType::bfloat16, vision::Layout::nchw, arithmetic);
}

std::optional<gpu::JpegHeader> header_of(const std::string& file) {
  return gpu::read_covered_header(std::as_bytes(std::span(file)));
}

/// One batch in flight, with its own copy of the files.
class Lane {
 public:
  Lane(const vision::detail::Recipe& recipe, std::size_t first_photo,
       std::uint32_t sync_point_slots) {
    vision::detail::RecipeRun run;
    for (std::size_t i = 0; i < kDrawSets * kRows; ++i) {
      const auto file =
          std::as_bytes(std::span(photos()[(first_photo + i % kRows) % photos().size()]));
      if (i < kRows) std::memcpy(append(file.size(), files_).data(), file.data(), file.size());
      const vision::detail::FileBytes bytes(file);
      run.draw(recipe, bytes, Rng(first_photo).fork(i));
      vision::detail::TableWriter& table = run.place_views(choose_decoder(bytes));
      table.write(append(table.share_out().table_bytes, tables_));
      if (!table.table().has_files()) throw std::runtime_error("the kernels do not cover a file");
    }
    on_gpu_ = device_memory(slot_.size());
    check(cudaMemcpy(on_gpu_.get(), slot_.data(), slot_.size(), cudaMemcpyHostToDevice));
    check(cudaMemset(rejections_.get(), 0, kRows * sizeof(std::uint32_t)));
    if (sync_point_slots != 0) {
      remembered_ = device_memory(sync_point_slots * sizeof(gpu::SyncPoints));
      check(cudaMemset(remembered_.get(), 0, sync_point_slots * sizeof(gpu::SyncPoints)));
      sync_points_ = {reinterpret_cast<gpu::SyncPoints*>(remembered_.get()), sync_point_slots};
    }
    check(cudaDeviceSynchronize());
    for (const vision::detail::ViewFormat& view : recipe.formats) {
      row_bytes_.push_back(size_of(view.dtype) * view.channels * view.height * view.width);
      images_.push_back(device_memory(kRows * row_bytes_.back()));
    }

    std::size_t work_bytes = 0;
    for (std::size_t i = 0; i < kDrawSets; ++i) {
      gpu::LaunchPlan plan = next_plan();
      work_bytes = std::max(work_bytes, plan.finish().size());
      scratch_bytes_ = std::max(scratch_bytes_, plan.scratch_bytes());
    }
    scratch_ = device_memory(scratch_bytes_);
    host_work_ = pinned_memory(work_bytes);
    work_ = device_memory(work_bytes);
  }

  void submit() {
    gpu::LaunchPlan plan = next_plan();
    const std::vector<std::byte>& work = plan.finish();
    std::memcpy(host_work_.get(), work.data(), work.size());
    check(cudaMemcpyAsync(work_.get(), host_work_.get(), work.size(), cudaMemcpyHostToDevice,
                          stream_.get()));
    for (const gpu::KernelRound& round : plan.rounds(work_.get(), scratch_.get(), sync_points_)) {
      gpu::run_on_gpu(round, stream_.get());
    }
  }

  void wait() const { check(cudaStreamSynchronize(stream_.get())); }

  /// A rejected file is not decoded to the end, and would flatter the rate.
  void check_none_rejected() const {
    std::vector<std::uint32_t> flags(kRows);
    check(cudaMemcpy(flags.data(), rejections_.get(), kRows * sizeof(std::uint32_t),
                     cudaMemcpyDeviceToHost));
    if (flags != std::vector<std::uint32_t>(kRows)) throw std::runtime_error("a file was rejected");
  }

  std::size_t scratch_bytes() const { return scratch_bytes_; }

 private:
  struct Place {
    std::size_t offset;
    std::size_t size_bytes;
  };

  std::span<std::byte> append(std::size_t size_bytes, std::vector<Place>& places) {
    places.push_back({(slot_.size() + 63) / 64 * 64, size_bytes});
    slot_.resize(places.back().offset + size_bytes);
    return std::span(slot_).last(size_bytes);
  }

  gpu::LaunchPlan next_plan() {
    gpu::LaunchPlan plan;
    gpu::Collector collector(plan);
    const std::size_t first = batches_++ % kDrawSets * kRows;
    auto* rejections = reinterpret_cast<std::uint32_t*>(rejections_.get());
    std::vector<std::byte*> tensors(images_.size());
    for (std::size_t row = 0; row < kRows; ++row) {
      for (std::size_t view = 0; view < images_.size(); ++view)
        tensors[view] = images_[view].get() + row * row_bytes_[view];
      const Place place = tables_[first + row];
      collector.add({{&slot_[place.offset], place.size_bytes},
                     on_gpu_.get() + place.offset,
                     on_gpu_.get() + files_[row].offset,
                     rejections + row,
                     false,
                     row},
                    tensors);
    }
    return plan;
  }

  std::vector<std::byte> slot_;
  std::vector<Place> files_;
  std::vector<Place> tables_;
  std::vector<std::size_t> row_bytes_;
  std::size_t batches_ = 0;
  std::size_t scratch_bytes_ = 0;
  std::shared_ptr<CUstream_st> stream_ = make_stream();
  std::vector<std::shared_ptr<std::byte>> images_;
  std::shared_ptr<std::byte> rejections_ = device_memory(kRows * sizeof(std::uint32_t));
  std::shared_ptr<std::byte> on_gpu_;
  std::shared_ptr<std::byte> remembered_;
  gpu::SyncPointTable sync_points_;
  std::shared_ptr<std::byte> scratch_;
  std::shared_ptr<std::byte> host_work_;
  std::shared_ptr<std::byte> work_;
};

void stage(benchmark::State& state, const Views& views, std::uint32_t sync_point_slots) {
  const vision::detail::Recipe recipe(views, {});
  std::vector<Lane> lanes;
  lanes.reserve(state.range(0));
  for (std::int64_t i = 0; i < state.range(0); ++i)
    lanes.emplace_back(recipe, i * kRows, sync_point_slots).submit();
  check(cudaDeviceSynchronize());

  std::int64_t batches = 0;
  std::chrono::duration<double, std::micro> on_host{};
  for ([[maybe_unused]] auto iteration : state) {
    Lane& lane = lanes[batches % lanes.size()];
    lane.wait();
    const auto start = std::chrono::steady_clock::now();
    lane.submit();
    on_host += std::chrono::steady_clock::now() - start;
    if (++batches == state.max_iterations) check(cudaDeviceSynchronize());
  }
  for (const Lane& lane : lanes) lane.check_none_rejected();
  state.SetItemsProcessed(batches * static_cast<std::int64_t>(kRows));
  state.counters["host_us"] = on_host.count() / static_cast<double>(batches);
  state.counters["scratch_MiB"] = static_cast<double>(lanes[0].scratch_bytes() >> 20);
}

/// All that a worker does with a file besides reading it.
void header(benchmark::State& state) {
  std::size_t next = 0;
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(header_of(photos()[next++ % photos().size()]));
  }
}

constexpr auto in_flight = [](auto* benchmark) {
  benchmark->ArgName("in_flight")->Arg(1)->Arg(3)->UseRealTime()->Unit(benchmark::kMicrosecond);
};

BENCHMARK_CAPTURE(stage, train, named(NamedRecipe::train), 0)->Apply(in_flight);
BENCHMARK_CAPTURE(stage, train_pillow_13, named(NamedRecipe::train, vision::Arithmetic::pillow_13),
                  0)
    ->Apply(in_flight);
BENCHMARK_CAPTURE(stage, train_torch, named(NamedRecipe::train, vision::Arithmetic::torch), 0)
    ->Apply(in_flight);
BENCHMARK_CAPTURE(stage, eval, named(NamedRecipe::eval), 0)->Apply(in_flight);
BENCHMARK_CAPTURE(stage, train_remembered, named(NamedRecipe::train), 1 << 16)->Apply(in_flight);
BENCHMARK_CAPTURE(stage, randaugment, named(NamedRecipe::randaugment), 0)->Apply(in_flight);
BENCHMARK_CAPTURE(stage, timm, named(NamedRecipe::timm), 0)->Apply(in_flight);
BENCHMARK_CAPTURE(stage, dino, named(NamedRecipe::dino), 0)->Apply(in_flight);
BENCHMARK(header);

}  // namespace
}  // namespace pinfeed::bench_jpeg

int main(int argc, char** argv) { return pinfeed::bench_jpeg::run_benchmarks(argc, argv); }
