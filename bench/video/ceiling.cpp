#include "ceiling.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <thread>

#include <pinfeed/detail/gpu.hpp>

#include "clips/clip_sampling.hpp"
#include "gpu/packing.hpp"
#include "index/video.hpp"

namespace {

using namespace pinfeed::video::detail;  // NOLINT(google-build-using-namespace)
using Clock = std::chrono::steady_clock;

struct Clip {
  Codec codec;
  Size size;
  PackedClip packed;
};

class Discard final : public FrameSink {
 public:
  explicit Discard(const std::shared_ptr<pinfeed::detail::Gpu>& gpu) : stream_(gpu, 0) {}

  void decode(Hardware& hardware, const Clip& clip) {
    const std::span all(clip.packed.packets);
    for (auto first = all.begin(); first != all.end();) {
      const auto end = std::ranges::find_if(first + 1, all.end(), &PackedPacket::starts_run);
      run_ = {first, end};
      if (!hardware.decode({clip.codec, clip.size, run_, clip.packed.data.data()}, *this))
        throw pinfeed::Error("NVDEC rejects a clip");
      first = end;
    }
  }

  bool wants(std::int64_t rank) override {
    return std::ranges::any_of(
        run_, [rank](const PackedPacket& each) { return each.rank == rank && each.picture >= 0; });
  }
  void take(const Planes& /*planes*/) override {}
  pinfeed::Stream stream() const override { return stream_.get(); }
  void wait() override {}

 private:
  pinfeed::detail::OwnedStream stream_;
  std::span<const PackedPacket> run_;
};

std::vector<Clip> draw_clips(const pinfeed::FileList& files,
                             const pinfeed::video::ClipOptions& options) {
  constexpr std::size_t kClips = 1000;
  std::vector<Clip> clips;
  pinfeed::Rng rng;
  for (std::size_t number = 0; number < kClips; ++number) {
    const Video video = Video::open(files.path(rng.below(files.size())));
    Clip& clip = clips.emplace_back(video.index().track.codec, video.index().format.size);
    if (!pack_clip(video, video.index(), choose_clip(options, video.index(), 0, rng), clip.packed))
      throw pinfeed::Error("a clip does not suit NVDEC");
  }
  return clips;
}

}  // namespace

double nvdec_ceiling(const pinfeed::FileList& files, const pinfeed::video::ClipOptions& options,
                     pinfeed::Device device, int threads_an_engine,
                     std::chrono::duration<double> duration) {
  const std::vector<Clip> clips = draw_clips(files, options);
  static const std::shared_ptr<Hardware> hardware = open_nvdec(device);
  if (!hardware) throw pinfeed::Error("there is no NVDEC");
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> is_over = false;
  const int thread_count = threads_an_engine * hardware->abilities().engines;
  std::vector<std::future<void>> threads(thread_count);
  for (std::future<void>& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      const auto gpu = pinfeed::detail::gpu(device);
      gpu->driver().adopt_thread();
      for (Discard sink(gpu); !is_over;) sink.decode(*hardware, clips[next++ % clips.size()]);
    });
  }
  // The decoders are made in this time.
  std::this_thread::sleep_for(duration);
  const std::size_t before = next;
  const Clock::time_point start = Clock::now();
  std::this_thread::sleep_for(duration);
  const double rate = static_cast<double>(next - before) /
                      std::chrono::duration<double>(Clock::now() - start).count();
  is_over = true;
  for (std::future<void>& thread : threads) thread.get();
  return rate;
}
