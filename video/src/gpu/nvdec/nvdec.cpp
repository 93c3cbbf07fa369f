#include <chrono>
#include <deque>
#include <exception>
#include <future>
#include <thread>

#include <pinfeed/detail/gpu.hpp>
#include <pinfeed/detail/owner_process.hpp>
#include <pinfeed/error.hpp>
#include <pinfeed/log.hpp>

#include "gpu/hardware.hpp"
#include "gpu/nvdec/session_pool.hpp"

namespace pinfeed::video::detail {
namespace {

cudaVideoCodec cuvid_codec(Codec codec) {
  if (codec == Codec::h264) return cudaVideoCodec_H264;
  if (codec == Codec::hevc) return cudaVideoCodec_HEVC;
  return codec == Codec::vp9 ? cudaVideoCodec_VP9 : cudaVideoCodec_AV1;
}

/// One run through NVIDIA's parser, which calls back to decode and to show each frame.
class NvdecRun {
 public:
  NvdecRun(SessionPool& pool, Size largest, const PackedRun& run, FrameSink& sink)
      : pool_(pool), largest_(largest), run_(run), sink_(sink) {}

  bool decode() {
    parse();
    if (!lease_.empty()) {
      attempt([this] {
        sink_.wait();
        if (!in_flight_.empty()) wait_for(in_flight_.back());
      });
    }
    pool_.give_back(std::move(lease_), is_sound_);
    if (failure_) std::rethrow_exception(failure_);
    return is_sound_;
  }

 private:
  static constexpr int kMostSurfaces = 32;

  void parse() {
    CUVIDPARSERPARAMS options{};
    options.CodecType = cuvid_codec(run_.codec);
    // The answer to the sequence's callback replaces it.
    options.ulMaxNumDecodeSurfaces = 1;
    // The engine then has the next frames to work on while we wait for one.
    options.ulMaxDisplayDelay = kDisplayDelay;
    options.pUserData = this;
    options.pfnSequenceCallback = [](void* self, CUVIDEOFORMAT* format) {
      auto& run = *static_cast<NvdecRun*>(self);
      return run.attempt([&] { run.start(*format); }) ? run.surfaces_ : 0;
    };
    options.pfnDecodePicture = [](void* self, CUVIDPICPARAMS* picture) {
      auto& run = *static_cast<NvdecRun*>(self);
      return static_cast<int>(run.attempt([&] { run.submit(*picture); }));
    };
    options.pfnDisplayPicture = [](void* self, CUVIDPARSERDISPINFO* frame) {
      auto& run = *static_cast<NvdecRun*>(self);
      return static_cast<int>(frame == nullptr || run.attempt([&] { run.show(*frame); }));
    };
    CUvideoparser parser = nullptr;
    if (!require(cuvid()->cuvidCreateVideoParser(&parser, &options))) return;
    const auto send = [&](CUVIDSOURCEDATAPACKET packet) {
      if (is_sound_) require(cuvid()->cuvidParseVideoData(parser, &packet));
    };
    for (const PackedPacket& packet : run_.packets) {
      send({CUVID_PKT_TIMESTAMP | CUVID_PKT_ENDOFPICTURE, packet.size_bytes,
            reinterpret_cast<const unsigned char*>(run_.data + packet.at), packet.rank});
    }
    send({CUVID_PKT_ENDOFSTREAM, 0, nullptr, 0});
    cuvid()->cuvidDestroyVideoParser(parser);
  }

  void start(const CUVIDEOFORMAT& format) {
    const auto& shown = format.display_area;
    const Size coded(static_cast<int>(format.coded_height), static_cast<int>(format.coded_width));
    is_sound_ = is_sound_ && format.chroma_format == cudaVideoChromaFormat_420 &&
                format.bit_depth_luma_minus8 == 0 && format.bit_depth_chroma_minus8 == 0 &&
                format.progressive_sequence != 0 && shown.left == 0 && shown.top == 0 &&
                Size(shown.bottom, shown.right) == run_.size && coded.width % 2 == 0 &&
                coded.height % 2 == 0;
    const int needed = std::min(format.min_num_decode_surfaces + kDisplayDelay, kMostSurfaces);
    if (!lease_.empty()) {
      is_sound_ = is_sound_ && session().shape().size == coded && needed <= surfaces_;
    } else if (is_sound_) {
      lease_ = pool_.take({format.codec, coded, static_cast<unsigned>(needed)}, largest_);
      surfaces_ = static_cast<int>(session().shape().surfaces);
    }
  }

  void submit(CUVIDPICPARAMS& picture) {
    is_sound_ = is_sound_ && !lease_.empty() && picture.field_pic_flag == 0;
    if (!is_sound_) return;
    wait_for(picture.CurrPicIdx);
    if (in_flight_.size() >= kMostInFlight) wait_for(in_flight_.front());
    // The driver tells how far it is only with these two.
    if (is_sound_ && require(cuvid()->cuvidDecodePicture(session().handle(), &picture)) &&
        (run_.codec == Codec::h264 || run_.codec == Codec::hevc))
      in_flight_.push_back(picture.CurrPicIdx);
  }

  void show(const CUVIDPARSERDISPINFO& frame) {
    if (!is_sound_ || !sink_.wants(frame.timestamp)) return;
    wait_for(frame.picture_index);
    if (!is_sound_) return;
    CUVIDPROCPARAMS options{};
    options.progressive_frame = 1;
    options.output_stream = reinterpret_cast<CUstream>(sink_.stream());
    unsigned long long address = 0;  // NOLINT(google-runtime-int)
    unsigned pitch = 0;
    if (!require(cuvid()->cuvidMapVideoFrame(session().handle(), frame.picture_index, &address,
                                             &pitch, &options)))
      return;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* luma = reinterpret_cast<const std::uint8_t*>(address);
    const std::uint8_t* chroma = luma + std::ptrdiff_t{pitch} * session().shape().size.height;
    attempt([&] { sink_.take({luma, chroma, chroma + 1, pitch, pitch, 2}); });
    // The next frame is written to this memory on the same stream, and so after the reads.
    require(cuvid()->cuvidUnmapVideoFrame(session().handle(), address));
  }

  /// Sleeps until that surface and those before it are decoded, where the driver would spin. Each
  /// is asked about, since damage in an unwanted frame spoils those that refer to it.
  void wait_for(int surface) {
    // A GPU that is lost must not hold the loader for good.
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
    while (is_sound_ && std::ranges::count(in_flight_, surface) > 0) {
      CUVIDGETDECODESTATUS answer{};
      if (!require(cuvid()->cuvidGetDecodeStatus(session().handle(), in_flight_.front(), &answer)))
        return;
      if (answer.decodeStatus == cuvidDecodeStatus_InProgress) {
        is_sound_ = std::chrono::steady_clock::now() < deadline;
        std::this_thread::sleep_for(kNap);
        continue;
      }
      is_sound_ = answer.decodeStatus != cuvidDecodeStatus_Error &&
                  answer.decodeStatus != cuvidDecodeStatus_Error_Concealed;
      in_flight_.pop_front();
    }
  }

  /// No exception may pass through the parser.
  template <class Step>
  bool attempt(const Step& step) {
    try {
      step();
    } catch (...) {
      failure_ = std::current_exception();
      is_sound_ = false;
    }
    return is_sound_;
  }

  bool require(CUresult status) { return is_sound_ = is_sound_ && status == CUDA_SUCCESS; }
  Session& session() { return lease_.front(); }

  static constexpr int kDisplayDelay = 2;
  /// With more, cuvidDecodePicture spins until one has ended.
  static constexpr std::size_t kMostInFlight = 3;
  /// An engine takes 300 microseconds for the smallest frame.
  static constexpr std::chrono::microseconds kNap{250};

  SessionPool& pool_;
  Size largest_;
  const PackedRun& run_;
  FrameSink& sink_;
  SessionPool::Lease lease_;
  int surfaces_ = 0;
  /// The surfaces that may still be in the making, the oldest first.
  std::deque<int> in_flight_;
  bool is_sound_ = true;
  std::exception_ptr failure_;
};

class Nvdec final : public Hardware {
 public:
  explicit Nvdec(Device device) : gpu_(pinfeed::detail::gpu(device)) {
    with_context([this] {
      for (const Codec codec : {Codec::h264, Codec::hevc, Codec::vp9, Codec::av1}) ask_about(codec);
    });
  }
  Nvdec(const Nvdec&) = delete;
  Nvdec& operator=(const Nvdec&) = delete;
  ~Nvdec() override {
    try {
      with_context([this] { pool_.reset(); });
    } catch (const std::exception&) {
      // CUDA has shut down, and the decoders have gone with it.
      static_cast<void>(pool_.release());  // NOLINT(bugprone-unused-return-value)
    }
  }

  Abilities abilities() const override { return abilities_; }

  bool decode(const PackedRun& run, FrameSink& sink) override {
    const Size largest = abilities_.codecs.at(static_cast<std::size_t>(run.codec)).most;
    return NvdecRun(*pool_, largest, run, sink).decode();
  }

 private:
  /// On a thread of its own, so that the caller's current device stays.
  template <class Work>
  void with_context(const Work& work) {
    std::async(std::launch::async, [&] {
      gpu_->driver().adopt_thread();
      work();
    }).get();
  }

  void ask_about(Codec codec) {
    CUVIDDECODECAPS caps{};
    caps.eCodecType = cuvid_codec(codec);
    caps.eChromaFormat = cudaVideoChromaFormat_420;
    if (cuvid()->cuvidGetDecoderCaps(&caps) != CUDA_SUCCESS || caps.bIsSupported == 0) return;
    abilities_.codecs.at(static_cast<std::size_t>(codec)) = {
        {caps.nMinHeight, caps.nMinWidth},
        {static_cast<int>(caps.nMaxHeight), static_cast<int>(caps.nMaxWidth)},
        caps.nMaxMBCount};
    abilities_.engines = std::max({abilities_.engines, int{caps.nNumNVDECs}, 1});
  }

  std::shared_ptr<pinfeed::detail::Gpu> gpu_;
  Abilities abilities_;
  std::unique_ptr<SessionPool> pool_ = std::make_unique<SessionPool>();
};

}  // namespace

std::shared_ptr<Hardware> open_nvdec(Device device) {
  if (cuvid() != nullptr) return pinfeed::detail::make_process_owned<Nvdec>(device);
  pinfeed::detail::log(
      LogLevel::warning,
      "workers decode all video, since the driver's libnvcuvid.so.1 is missing. In a container, "
      "add video to NVIDIA_DRIVER_CAPABILITIES.");
  return nullptr;
}

}  // namespace pinfeed::video::detail
