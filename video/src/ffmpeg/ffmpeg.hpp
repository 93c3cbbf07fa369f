#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "ffmpeg/frame.hpp"

// All that pinfeed asks of FFmpeg, without its types. Their layout changes with each major version,
// so version.cpp is compiled once for each, and the one that fits is chosen at run time.
//
// Every function throws a SampleError that gives the cause, but not the file's name.

namespace pinfeed::video::detail {

using Bytes = std::span<const std::byte>;

/// A video file's bytes, wherever they are.
class Input {
 public:
  virtual std::uint64_t size_bytes() const = 0;
  /// The range lies in the file.
  virtual void read(std::uint64_t offset, std::span<std::byte> destination) const = 0;

 protected:
  ~Input() = default;
};

/// The codecs whose packets pinfeed can look into.
enum class Codec : std::uint8_t { other, h264, hevc, vp9, av1, mpeg4 };

inline constexpr std::int64_t kNoTime = INT64_MIN;
/// Of one frame. It is 8,192 x 8,192.
inline constexpr std::int64_t kMaxFramePixels = std::int64_t{1} << 26;

/// What a container says of its video stream, and a decoder needs.
struct Track {
  struct Parameters {
    int codec_id = 0;
    std::uint32_t codec_tag = 0;
    int width = 0;
    int height = 0;
    int pixel_format = -1;
    int bits_per_sample = 0;
    int delay = 0;
    int matrix = 0;
    int range = 0;
    int chroma_location = 0;

    friend bool operator==(const Parameters&, const Parameters&) = default;
  };

  Codec codec = Codec::other;
  Parameters parameters{};
  std::vector<std::byte> extradata{};
  /// Whether every packet is one frame that needs no other, as in Motion JPEG.
  bool is_intra_only = false;
  double tick_seconds = 0;
  /// 0 if the container does not say.
  double frame_rate = 0;
  /// Counter-clockwise, from 0 to 3.
  int quarter_turns = 0;
};

/// Valid until the demuxer's next call.
struct Packet {
  Bytes data{};
  /// Of the data or shortly before it, or -1.
  std::int64_t position = -1;
  std::int64_t time = kNoTime;
  bool is_key = false;
  /// An edit list hides its frame.
  bool is_hidden = false;
  /// The data has only its size. It lies at `position`, unless the file has been cut.
  bool is_unread = false;
  /// Since the last packet, those that belong to no stream. 0 where that does not tell of damage.
  std::int64_t skipped_bytes = 0;
  /// If there is any, it replaces the track's from here on.
  Bytes extradata{};
};

/// Reads the packets of a file's video stream in order. It never seeks, and opens no other file.
class Demuxer {
 public:
  virtual ~Demuxer() = default;
  virtual const Track& track() const = 0;
  /// Unless `needs_data`, it reads only the container's tables where those say everything.
  virtual std::optional<Packet> next(bool needs_data) = 0;
};

/// Decodes on the calling thread.
class Decoder {
 public:
  virtual ~Decoder() = default;
  /// Its frame will carry `tag`. Receive all frames before the next packet. Without data, it ends
  /// the stream.
  virtual void send(const Packet& packet, std::int64_t tag) = 0;
  /// Null if there is none. It is valid until the next call.
  virtual const Frame* receive() = 0;
  /// Writes the frame that was received last as pixels of 3 bytes, by swscale. The rows have 64
  /// bytes to spare.
  virtual void convert(std::uint8_t* rgb, int stride_bytes) = 0;
  /// Forgets all frames.
  virtual void restart() = 0;
};

/// What the header of an H.264 or HEVC packet says.
struct PictureOrder {
  /// Rises in the order of display, from one key frame to the next.
  int count = 0;
  bool is_field = false;
};

class Parser {
 public:
  virtual ~Parser() = default;
  virtual PictureOrder parse(Bytes packet) = 0;
};

class Ffmpeg {
 public:
  virtual ~Ffmpeg() = default;
  /// `input` must outlive it.
  virtual std::unique_ptr<Demuxer> demuxer(const Input& input) const = 0;
  virtual std::unique_ptr<Decoder> decoder(const Track& track) const = 0;
  virtual std::unique_ptr<Parser> parser(const Track& track) const = 0;
};

/// Loaded at the first call. Throws Error, which says what to install, if there is none.
const Ffmpeg& ffmpeg();

/// One compilation of version.cpp.
struct FfmpegBuild {
  /// Those in the libraries' names.
  int avformat_major;
  int swscale_major;
  /// Takes handles from dlopen(). Null if libavformat is of another version.
  std::unique_ptr<Ffmpeg> (*bind)(void* avformat, void* swscale);
};

}  // namespace pinfeed::video::detail
