#pragma once

// For version.cpp alone.

#include <algorithm>
#include <cmath>
#include <exception>
#include <string_view>
#include <tuple>
#include <utility>

#include "ffmpeg/ffmpeg.hpp"
#include "ffmpeg/library.hpp"

namespace pinfeed::video::detail::PINFEED_FFMPEG_BUILD {

class AvDemuxer final : public Demuxer {
 public:
  explicit AvDemuxer(const Input& input) : input_(input) {
    constexpr int kBufferBytes = 1 << 15;
    // Playlists and the like are left out, since they name other files and URLs.
    constexpr const char* kFormats =
        "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,ivf,mxf,nut,gif,h264,hevc,obu,m4v,mpegvideo,"
        "yuv4mpegpipe";
    io_.reset(allocated(
        av->avio_alloc_context(static_cast<unsigned char*>(allocated(av->av_mallocz(kBufferBytes))),
                               kBufferBytes, 0, this, &read, nullptr, &seek)));
    AVFormatContext* context = allocated(av->avformat_alloc_context());
    context->pb = io_.get();
    av->av_opt_set(context, "format_whitelist", kFormats, 0);
    av->av_opt_set(context, "protocol_whitelist", "none", 0);
    const int status = av->avformat_open_input(&context, "", nullptr, nullptr);
    context_.reset(context);
    check_reading(status, "it is damaged, or no video in a container such as MP4, WebM or AVI");

    const std::string_view format = context->iformat->name;
    is_mp4_ = format.starts_with("mov,");
    counts_gaps_ = format.starts_with("matroska,") || format == "flv" || format == "asf";
    // That decodes some frames, and these two headers say enough without it.
    if (!is_mp4_ && !format.starts_with("matroska,"))
      check_reading(av->avformat_find_stream_info(context, nullptr), "its streams cannot be read");
    choose_stream();
    describe_track();
    if (is_mp4_) {
      context->flags |= AVFMT_FLAG_NOPARSE | AVFMT_FLAG_NOFILLIN;
      // Each packet is then one call of read().
      io_->direct = 1;
    }
  }

  const Track& track() const override { return track_; }

  std::optional<Packet> next(bool needs_data) override {
    std::int64_t skipped_bytes = 0;
    do {
      av->av_packet_unref(packet_.get());
      const AVIndexEntry* entry =
          is_mp4_ && !needs_data ? av->avformat_index_get_entry(stream_, packets_) : nullptr;
      unwanted_ = entry != nullptr ? Range{entry->pos, entry->size} : Range{};
      has_skipped_ = false;
      const int status = av->av_read_frame(context_.get(), packet_.get());
      if (status == AVERROR_EOF && !failure_) return std::nullopt;
      check_reading(status, "the container is damaged");
      if (packet_->stream_index == stream_->index) ++packets_;
      if (counts_gaps_) skipped_bytes = std::max(skipped_bytes, gap_before_packet());
    } while (packet_->stream_index != stream_->index || packet_->size == 0);

    if (av->av_packet_get_side_data(packet_.get(), AV_PKT_DATA_PALETTE, nullptr) != nullptr)
      throw SampleError("its container holds a palette, which is not supported.");
    std::size_t extradata_bytes = 0;
    const std::uint8_t* extradata =
        av->av_packet_get_side_data(packet_.get(), AV_PKT_DATA_NEW_EXTRADATA, &extradata_bytes);
    return Packet{.data = std::as_bytes(std::span(packet_->data, packet_->size)),
                  .position = packet_->pos,
                  .time = packet_->pts,
                  .is_key = (packet_->flags & AV_PKT_FLAG_KEY) != 0,
                  .is_hidden = (packet_->flags & AV_PKT_FLAG_DISCARD) != 0,
                  .is_unread = has_skipped_,
                  .skipped_bytes = skipped_bytes,
                  .extradata = std::as_bytes(std::span(extradata, extradata_bytes))};
  }

 private:
  /// A position and a size.
  using Range = std::pair<std::int64_t, int>;
  static_assert(kNoTime == AV_NOPTS_VALUE);

  static int read(void* opaque, std::uint8_t* to, int size_bytes) {
    auto& self = *static_cast<AvDemuxer*>(opaque);
    // FFmpeg tells a frame's time only with its packet, so it is left to think that it has that.
    if (self.unwanted_ == Range(self.position_, size_bytes)) {
      self.has_skipped_ = true;
      self.position_ += size_bytes;
      return size_bytes;
    }
    const auto count = std::min<std::int64_t>(size_bytes, self.size_bytes_ - self.position_);
    if (count <= 0) return AVERROR_EOF;
    try {
      self.input_.read(self.position_, std::as_writable_bytes(std::span(to, count)));
    } catch (...) {
      self.failure_ = std::current_exception();
      return AVERROR(EIO);
    }
    self.position_ += count;
    return static_cast<int>(count);
  }

  static std::int64_t seek(void* opaque, std::int64_t offset, int whence) {
    auto& self = *static_cast<AvDemuxer*>(opaque);
    if (whence == AVSEEK_SIZE) return self.size_bytes_;
    if (whence != SEEK_SET || offset < 0 || offset > INT64_MAX / 2) return AVERROR(EINVAL);
    return self.position_ = offset;
  }

  /// FFmpeg may take a failed read for the file's end.
  void check_reading(int status, const char* what_failed) const {
    if (failure_) std::rethrow_exception(failure_);
    check(status, what_failed);
  }

  /// Several packets may have one position, and then lie one after the other.
  std::int64_t gap_before_packet() {
    const std::int64_t gap = std::max<std::int64_t>(packet_->pos - packets_end_, 0);
    packets_end_ += gap + packet_->size;
    for (const auto& side : std::span(packet_->side_data, packet_->side_data_elems))
      packets_end_ += static_cast<std::int64_t>(side.size);
    return gap;
  }

  /// As a player does: the default one, and of several the largest.
  void choose_stream() {
    const auto merit = [](const AVStream* stream) {
      const AVCodecParameters& given = *stream->codecpar;
      return std::tuple(given.codec_type == AVMEDIA_TYPE_VIDEO &&
                            (stream->disposition & AV_DISPOSITION_ATTACHED_PIC) == 0,
                        (stream->disposition & AV_DISPOSITION_DEFAULT) != 0,
                        std::int64_t{given.width} * given.height);
    };
    const std::span streams(context_->streams, context_->nb_streams);
    const auto best = std::ranges::max_element(streams, {}, merit);
    if (best == streams.end() || !std::get<0>(merit(*best)))
      throw SampleError("it has no video stream.");
    stream_ = *best;
    for (AVStream* stream : streams) {
      if (stream != stream_ && !counts_gaps_) stream->discard = AVDISCARD_ALL;
    }
  }

  void describe_track() {
    const AVCodecParameters& given = *stream_->codecpar;
    if (const auto* known = std::ranges::find(kCodecIds, given.codec_id); known != kCodecIds.end())
      track_.codec = static_cast<Codec>(known - kCodecIds.begin());
    track_.parameters = {given.codec_id,       given.codec_tag,   given.width,
                         given.height,         given.format,      given.bits_per_coded_sample,
                         given.video_delay,    given.color_space, given.color_range,
                         given.chroma_location};
    const auto extradata = std::as_bytes(std::span(given.extradata, given.extradata_size));
    track_.extradata.assign(extradata.begin(), extradata.end());
    const AVCodecDescriptor* codec = av->avcodec_descriptor_get(given.codec_id);
    track_.is_intra_only = codec != nullptr && (codec->props & AV_CODEC_PROP_INTRA_ONLY) != 0;
    track_.tick_seconds = av_q2d(stream_->time_base);
    for (const AVRational rate : {stream_->r_frame_rate, stream_->avg_frame_rate}) {
      if (rate.num > 0 && rate.den > 0) track_.frame_rate = av_q2d(rate);
    }
    if (const std::int32_t* matrix = display_matrix()) {
      const double degrees = av->av_display_rotation_get(matrix);
      if (!std::isnan(degrees))
        track_.quarter_turns = static_cast<int>(std::lround(degrees / 90)) & 3;
    }
  }

  const std::int32_t* display_matrix() const {
    std::size_t size_bytes = 0;
#if LIBAVFORMAT_VERSION_MAJOR < 61
    const void* data = av->av_stream_get_side_data(stream_, AV_PKT_DATA_DISPLAYMATRIX, &size_bytes);
#else
    const void* data = nullptr;
    const AVCodecParameters& given = *stream_->codecpar;
    for (const auto& side : std::span(given.coded_side_data, given.nb_coded_side_data)) {
      if (side.type != AV_PKT_DATA_DISPLAYMATRIX) continue;
      data = side.data;
      size_bytes = side.size;
    }
#endif
    return size_bytes >= 9 * sizeof(std::int32_t) ? static_cast<const std::int32_t*>(data)
                                                  : nullptr;
  }

  const Input& input_;
  std::int64_t size_bytes_ = static_cast<std::int64_t>(input_.size_bytes());
  std::int64_t position_ = 0;
  Range unwanted_;
  bool has_skipped_ = false;
  std::exception_ptr failure_;

  Owned<AVIOContext> io_;
  Owned<AVFormatContext> context_;
  Owned<AVPacket> packet_{allocated(av->av_packet_alloc())};
  AVStream* stream_ = nullptr;
  bool is_mp4_ = false;
  /// These demuxers look for the next sound part after damage, and do not tell.
  bool counts_gaps_ = false;
  std::int64_t packets_end_ = 0;
  int packets_ = 0;
  Track track_;
};

}  // namespace pinfeed::video::detail::PINFEED_FFMPEG_BUILD
