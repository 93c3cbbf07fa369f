#include <pinfeed/detail/simulated_video.hpp>
#include <pinfeed/error.hpp>

#include "gpu/hardware.hpp"

namespace pinfeed::video::detail {
namespace {

class SimulatedHardware final : public Hardware {
 public:
  Abilities abilities() const override {
    const Abilities::Limits limits{48, 4096, 65536};
    return {{{{}, limits, limits, limits, {}}}, 2};
  }

  bool decode(const PackedRun& run, FrameSink& sink) override {
    const auto decoder = ffmpeg().decoder({.codec = run.codec});
    const auto pass = [&](Bytes data, std::int64_t rank) {
      decoder->send({data}, rank);
      while (const Frame* frame = decoder->receive()) {
        if (frame->is_damaged || frame->format.size != run.size) throw SampleError("rejected");
        if (sink.wants(frame->tag)) show(*frame, sink);
      }
    };
    try {
      for (const PackedPacket& packet : run.packets)
        pass({run.data + packet.at, packet.size_bytes}, packet.rank);
      pass({}, 0);
    } catch (const SampleError&) {
      return false;
    }
    return true;
  }

 private:
  /// With U and V in one plane, as NVDEC has them.
  static void show(const Frame& frame, FrameSink& sink) {
    const auto [height, width] = frame.format.size;
    const std::ptrdiff_t pitch = width + width % 2;
    std::vector<std::uint8_t> chroma(pitch * height / 2);
    for (int y = 0; y < height; y += 2) {
      for (int x = 0; x < width; x += 2) {
        chroma[y / 2 * pitch + x] = frame.planes.u[frame.planes.chroma_at(x, y)];
        chroma[y / 2 * pitch + x + 1] = frame.planes.v[frame.planes.chroma_at(x, y)];
      }
    }
    sink.take({frame.planes.y, chroma.data(), &chroma[1], frame.planes.luma_stride, pitch, 2});
    sink.wait();
  }
};

}  // namespace

void simulate_video_hardware() {
  open_simulated_hardware = []() -> std::shared_ptr<Hardware> {
    return std::make_shared<SimulatedHardware>();
  };
}

}  // namespace pinfeed::video::detail
