// The image stage alone: from JPEG files that are on the GPU already to normalised bfloat16 batches
// of 224 x 224. Every batch is planned and decoded anew, with new crops.

#include <benchmark/benchmark.h>

#include <chrono>
#include <cmath>
#include <cstring>
#include <random>
#include <stdexcept>

#include "gpu/batch_plan.hpp"
#include "gpu/run.hpp"
#include "photos.hpp"

namespace pinfeed::bench_jpeg {
namespace {

namespace gpu = vision::detail::gpu;
using vision::detail::ViewPlan;

constexpr std::size_t kRows = 256;
constexpr int kSide = 224;
/// Drawing the crops is the workers' job, so it is done beforehand.
constexpr std::size_t kCropSets = 16;

enum class Transform { train, eval };

ViewPlan train_plan(int width, int height, std::minstd_rand& random) {
  const auto uniform = [&](double low, double high) {
    return std::uniform_real_distribution(low, high)(random);
  };
  const int side = std::min(width, height);
  ViewPlan plan{.flip_x = uniform(0, 1) < 0.5,
                .crop = {(width - side) / 2, (height - side) / 2, side, side},
                .resized_width = kSide,
                .resized_height = kSide,
                .window = {0, 0, kSide, kSide}};
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = uniform(0.08, 1) * width * height;
    const double ratio = std::exp(uniform(std::log(3.0 / 4), std::log(4.0 / 3)));
    const auto w = static_cast<int>(std::lround(std::sqrt(area * ratio)));
    const auto h = static_cast<int>(std::lround(std::sqrt(area / ratio)));
    if (w < 1 || h < 1 || w > width || h > height) continue;
    plan.crop = {static_cast<int>(uniform(0, width - w + 1)),
                 static_cast<int>(uniform(0, height - h + 1)), w, h};
    break;
  }
  return plan;
}

ViewPlan eval_plan(int width, int height) {
  const int w = 256 * width / std::min(width, height);
  const int h = 256 * height / std::min(width, height);
  return {.crop = {0, 0, width, height},
          .resized_width = w,
          .resized_height = h,
          .window = {(w - kSide) / 2, (h - kSide) / 2, kSide, kSide}};
}

std::optional<gpu::JpegHeader> header_of(const std::string& file) {
  return gpu::read_covered_header(std::as_bytes(std::span(file)));
}

/// One batch in flight, with its own copy of the files.
class Lane {
 public:
  Lane(Transform transform, std::size_t first_photo, std::uint32_t sync_point_slots) {
    std::string bytes;
    for (std::size_t row = 0; row < kRows; ++row) {
      const std::string& file = photos()[(first_photo + row) % photos().size()];
      const auto header = header_of(file);
      if (!header) throw std::runtime_error("the folder has a JPEG that the kernels do not cover");
      headers_.push_back(*header);
      offsets_.push_back(bytes.size());
      bytes += file;
      bytes.resize((bytes.size() + 63) / 64 * 64);
    }
    files_ = device_memory(bytes.size());
    check(cudaMemcpy(files_.get(), bytes.data(), bytes.size(), cudaMemcpyHostToDevice));
    check(cudaMemset(rejections_.get(), 0, kRows * sizeof(std::uint32_t)));
    if (sync_point_slots != 0) {
      remembered_ = device_memory(sync_point_slots * sizeof(gpu::SyncPoints));
      check(cudaMemset(remembered_.get(), 0, sync_point_slots * sizeof(gpu::SyncPoints)));
      sync_points_ = {reinterpret_cast<gpu::SyncPoints*>(remembered_.get()), sync_point_slots};
    }
    check(cudaDeviceSynchronize());
    output_.data = images_.get();

    std::minstd_rand random(first_photo + 1);
    for (std::size_t i = 0; i < kCropSets * kRows; ++i) {
      const gpu::JpegHeader& header = headers_[i % kRows];
      plans_.push_back(transform == Transform::train
                           ? train_plan(header.width, header.height, random)
                           : eval_plan(header.width, header.height));
    }
    for (std::size_t i = 0; i < kCropSets; ++i) {
      scratch_bytes_ = std::max(scratch_bytes_, next_plan().scratch_bytes());
    }
    scratch_ = device_memory(scratch_bytes_);
    const std::size_t job_bytes = next_plan().jobs().size();
    host_jobs_ = pinned_memory(job_bytes);
    jobs_ = device_memory(job_bytes);
  }

  void submit() {
    const gpu::BatchPlan plan = next_plan();
    const std::vector<std::byte> jobs = plan.jobs();
    std::memcpy(host_jobs_.get(), jobs.data(), jobs.size());
    check(cudaMemcpyAsync(jobs_.get(), host_jobs_.get(), jobs.size(), cudaMemcpyHostToDevice,
                          stream_.get()));
    auto* rejections = reinterpret_cast<std::uint32_t*>(rejections_.get());
    for (const gpu::KernelArgs& args :
         plan.rounds(jobs_.get(), scratch_.get(), rejections, sync_points_)) {
      gpu::run_on_gpu(args, stream_.get());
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
  gpu::BatchPlan next_plan() {
    gpu::BatchPlan plan({output_}, kRows);
    const std::size_t first = turn_++ % kCropSets * kRows;
    for (std::size_t row = 0; row < kRows; ++row) {
      plan.add_jpeg(files_.get() + offsets_[row], headers_[row], {&plans_[first + row], 1}, row);
    }
    return plan;
  }

  gpu::OutputJob output_ = gpu::describe_output({"image",
                                                 kSide,
                                                 kSide,
                                                 3,
                                                 false,
                                                 DType::bfloat16,
                                                 {.485F, .456F, .406F},
                                                 {.229F, .224F, .225F}});
  std::vector<gpu::JpegHeader> headers_;
  std::vector<std::size_t> offsets_;
  std::vector<ViewPlan> plans_;
  std::size_t turn_ = 0;
  std::size_t scratch_bytes_ = 0;
  std::shared_ptr<CUstream_st> stream_ = make_stream();
  std::shared_ptr<std::byte> images_ = device_memory(kRows * 3 * kSide * kSide * sizeof(bfloat16));
  std::shared_ptr<std::byte> rejections_ = device_memory(kRows * sizeof(std::uint32_t));
  std::shared_ptr<std::byte> files_;
  std::shared_ptr<std::byte> remembered_;
  gpu::SyncPointTable sync_points_;
  std::shared_ptr<std::byte> scratch_;
  std::shared_ptr<std::byte> host_jobs_;
  std::shared_ptr<std::byte> jobs_;
};

void stage(benchmark::State& state, Transform transform, std::uint32_t sync_point_slots) {
  std::vector<Lane> lanes;
  lanes.reserve(state.range(0));
  for (std::int64_t i = 0; i < state.range(0); ++i)
    lanes.emplace_back(transform, i * kRows, sync_point_slots).submit();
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

void in_flight(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgName("in_flight")->Arg(1)->Arg(3)->UseRealTime()->Unit(benchmark::kMicrosecond);
}

BENCHMARK_CAPTURE(stage, train, Transform::train, 0)->Apply(in_flight);
BENCHMARK_CAPTURE(stage, eval, Transform::eval, 0)->Apply(in_flight);
BENCHMARK_CAPTURE(stage, train_remembered, Transform::train, 1 << 16)->Apply(in_flight);
BENCHMARK(header);

}  // namespace
}  // namespace pinfeed::bench_jpeg

int main(int argc, char** argv) { return pinfeed::bench_jpeg::run_benchmarks(argc, argv); }
