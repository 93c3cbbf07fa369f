// Compiled once for each major version of FFmpeg, in a namespace that CMake names.

#include "ffmpeg/decoder.hpp"
#include "ffmpeg/demuxer.hpp"

namespace pinfeed::video::detail::PINFEED_FFMPEG_BUILD {
namespace {

class AvFfmpeg final : public Ffmpeg {
 public:
  AvFfmpeg(const Avformat& avformat, const Swscale& swscale)
      : avformat_(avformat), swscale_(swscale) {
    // Damage becomes an error of ours. A level that the program has chosen stays.
    const auto silence = [](const auto* library) {
      if (library->av_log_get_level() == AV_LOG_INFO) library->av_log_set_level(AV_LOG_QUIET);
    };
    silence(av = &avformat_);
    silence(sws = &swscale_);
  }

  std::unique_ptr<Demuxer> demuxer(const Input& input) const override {
    return std::make_unique<AvDemuxer>(input);
  }
  std::unique_ptr<Decoder> decoder(const Track& track) const override {
    return std::make_unique<AvDecoder>(track);
  }
  std::unique_ptr<Parser> parser(const Track& track) const override {
    return std::make_unique<AvParser>(track);
  }

 private:
  Avformat avformat_;
  Swscale swscale_;
};

std::unique_ptr<Ffmpeg> bind(void* avformat, void* swscale) {
  const Avformat library(avformat);
  const Swscale scaler(swscale);
  const bool fits = library.is_whole && scaler.is_whole &&
                    AV_VERSION_MAJOR(library.avformat_version()) == LIBAVFORMAT_VERSION_MAJOR &&
                    AV_VERSION_MAJOR(library.avcodec_version()) == LIBAVCODEC_VERSION_MAJOR &&
                    AV_VERSION_MAJOR(library.avutil_version()) == LIBAVUTIL_VERSION_MAJOR;
  return fits ? std::make_unique<AvFfmpeg>(library, scaler) : nullptr;
}

}  // namespace

FfmpegBuild build() { return {LIBAVFORMAT_VERSION_MAJOR, LIBSWSCALE_VERSION_MAJOR, &bind}; }

}  // namespace pinfeed::video::detail::PINFEED_FFMPEG_BUILD
