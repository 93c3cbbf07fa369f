// Compares a device's clips with the CPU's, and times them.
//
//   video_bench DEVICE check VIDEO...
//   video_bench DEVICE MODE FOLDER FRAMES STRIDE BATCH_SIZE SECONDS
//
// MODE is `shared` for the default loader, `gpu` for one whose workers take no share, or `ceiling`
// for NVDEC alone.
//
// `check` exits with 1 if a byte differs, or if the GPU sent a clip back to the workers.

#include <fmt/core.h>
#include <sys/resource.h>

#include <chrono>
#include <string>
#include <vector>

#include <pinfeed/data_loader.hpp>
#include <pinfeed/video.hpp>

#include "ceiling.hpp"

namespace pf = pinfeed;

namespace {

using Clock = std::chrono::steady_clock;

std::vector<std::byte> first_batch(pf::DataLoader& loader) {
  const pf::Tensor clips = loader.epoch(0).next().value()["video"];
  std::vector<std::byte> bytes(clips.size_bytes());
  clips.copy_to_host(bytes);
  return bytes;
}

pf::Decode only(pf::Device device) { return device.is_cuda() ? pf::Decode::gpu : pf::Decode::cpu; }

bool check(pf::Device device, const std::string& path) {
  constexpr int kClips = 6;
  const pf::video::VideoFolder clips(pf::FileList::from_paths({path}),
                                     {.frames = 4, .stride = 3, .clips_per_video = kClips},
                                     {{.dtype = pf::DType::uint8}});
  pf::DataLoader on_cpu(clips, {.batch_size = kClips, .num_workers = 4});
  pf::DataLoader on_device(
      clips,
      {.batch_size = kClips, .num_workers = 2, .device = device.name(), .decode = only(device)});
  const bool is_equal = first_batch(on_cpu) == first_batch(on_device);
  const pf::LoaderStats stats = on_device.stats();
  fmt::print("{:9} NVDEC {:3}, workers {:3}, rejected {}  {}\n", is_equal ? "equal" : "DIFFERENT",
             stats.decoded.gpu, stats.decoded.video, stats.rejected_samples, path);
  return is_equal && stats.rejected_samples == 0;
}

double own_cpu_seconds() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         1e-6 * static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

/// The first half of the time is not counted, since decoders and indexes are made in it.
void time_loader(const pf::video::VideoFolder& clips, const pf::LoaderOptions& options,
                 const char* name, std::chrono::duration<double> duration) {
  pf::DataLoader loader(clips, options);
  auto epoch = loader.epoch(0);
  const auto load_for = [&](std::chrono::duration<double> time) {
    const Clock::time_point start = Clock::now();
    while (Clock::now() - start < time && epoch.next()) continue;
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  load_for(duration);
  const pf::LoaderStats before = loader.stats();
  const double cpu_before = own_cpu_seconds();
  const double seconds = load_for(duration);
  const pf::LoaderStats after = loader.stats();
  const auto samples = static_cast<double>(after.samples - before.samples);
  fmt::print(
      "{:8} {:8.1f} clips/s; {:.2f} ms a clip in workers, {:.2f} here; NVDEC made {} frames, "
      "rejected {}\n",
      name, samples / seconds, 1e3 * (after.worker_seconds - before.worker_seconds) / samples,
      1e3 * (own_cpu_seconds() - cpu_before) / samples, after.decoded.gpu - before.decoded.gpu,
      after.rejected_samples);
}

int run(const std::vector<std::string>& words) {
  const pf::Device device = pf::Device::choose(words.at(0));
  if (words.at(1) == "check") {
    bool are_right = true;
    for (std::size_t i = 2; i < words.size(); ++i) are_right &= check(device, words[i]);
    return are_right ? 0 : 1;
  }
  const auto files = pf::FileList::scan_flat(words.at(2), pf::video::video_files());
  const pf::video::ClipOptions clips{.frames = std::stoi(words.at(3)),
                                     .stride = std::stoi(words.at(4)),
                                     .clips_per_video = 1 << 20};
  const std::chrono::duration<double> duration(std::stod(words.at(6)));
  if (words[1] == "ceiling") {
    for (const int threads : {1, 2}) {
      fmt::print("ceiling  {:8.1f} clips/s, with {} threads for each engine\n",
                 nvdec_ceiling(files, clips, device, threads, duration), threads);
    }
    return 0;
  }
  time_loader({files, clips, {pf::vision::train_transform(224, pf::DType::bfloat16)}},
              {.batch_size = std::stoul(words.at(5)),
               .shuffle = true,
               .device = device.name(),
               .decode = words[1] == "gpu" ? pf::Decode::gpu : pf::Decode::automatic},
              words[1].c_str(), duration);
  return 0;
}

}  // namespace

int main(int count, char** words) {
  try {
    return run({words + 1, words + count});
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\nusage: see the top of bench/video/main.cpp\n", error.what());
    return 2;
  }
}
