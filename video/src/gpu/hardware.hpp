#pragma once

#include <array>
#include <memory>
#include <span>

#include <pinfeed/device.hpp>

#include "ffmpeg/ffmpeg.hpp"

namespace pinfeed::video::detail {

/// What a GPU's decoders take of 8-bit 4:2:0. It is plain data, so forked workers can ask it.
struct Abilities {
  struct Limits {
    Size least{};
    Size most{};
    std::int64_t most_blocks = 0;
  };

  /// By Codec. All zero for one that it lacks.
  std::array<Limits, 6> codecs{};
  int engines = 0;

  bool covers(Codec codec, Size size) const {
    const Limits& limits = codecs.at(static_cast<std::size_t>(codec));
    // Encoders round each side up to whole blocks, of up to 64 pixels.
    const auto coded = [](int side) { return (std::int64_t{side} + 63) / 64 * 64; };
    return size.width >= limits.least.width && size.height >= limits.least.height &&
           coded(size.width) <= limits.most.width && coded(size.height) <= limits.most.height &&
           coded(size.width) * coded(size.height) / 256 <= limits.most_blocks;
  }
};

/// One frame's data, with start codes where the codec has them.
struct PackedPacket {
  std::uint32_t at = 0;
  std::uint32_t size_bytes = 0;
  std::int32_t rank = 0;
  /// -1 if its frame is not wanted.
  std::int32_t picture = -1;
  bool starts_run = false;
};

/// Packets that need no others. The first is an entry, and brings the settings.
struct PackedRun {
  Codec codec = Codec::other;
  Size size{};
  std::span<const PackedPacket> packets{};
  const std::byte* data = nullptr;
};

/// Takes a run's frames.
class FrameSink {
 public:
  /// Call it for every frame, in the order of display.
  virtual bool wants(std::int64_t rank) = 0;
  /// For the frame that was wanted last, in device memory. It queues its reads on stream().
  virtual void take(const Planes& planes) = 0;
  virtual Stream stream() const = 0;
  /// Sleeps until those reads are done.
  virtual void wait() = 0;

 protected:
  ~FrameSink() = default;
};

/// The video decoders of one GPU.
class Hardware {
 public:
  virtual ~Hardware() = default;
  virtual Abilities abilities() const = 0;
  /// For several threads at once, which have adopted the GPU. False if it finds damage, or frames
  /// of another kind or size. Throws CudaError.
  virtual bool decode(const PackedRun& run, FrameSink& sink) = 0;
};

/// Null if the build or the driver has no NVDEC.
std::shared_ptr<Hardware> open_nvdec(Device device);

/// What a simulated GPU has in its place. Only tests set it.
inline std::shared_ptr<Hardware> (*open_simulated_hardware)() = nullptr;

}  // namespace pinfeed::video::detail
