#pragma once

// For version.cpp alone.

#include <cstring>
#include <string_view>
#include <utility>

#include "ffmpeg/ffmpeg.hpp"
#include "ffmpeg/library.hpp"

namespace pinfeed::video::detail::PINFEED_FFMPEG_BUILD {

/// Not yet opened.
inline Owned<AVCodecContext> context_for(const Track& track, const AVCodec* codec) {
  Owned<AVCodecContext> context(allocated(av->avcodec_alloc_context3(codec)));
  const Track::Parameters& given = track.parameters;
  context->codec_id = codec_id_of(track);
  context->codec_tag = given.codec_tag;
  context->width = given.width;
  context->height = given.height;
  context->pix_fmt = static_cast<AVPixelFormat>(given.pixel_format);
  context->bits_per_coded_sample = given.bits_per_sample;
  context->has_b_frames = given.delay;
  context->colorspace = static_cast<AVColorSpace>(given.matrix);
  context->color_range = static_cast<AVColorRange>(given.range);
  context->chroma_sample_location = static_cast<AVChromaLocation>(given.chroma_location);
  if (!track.extradata.empty()) {
    void* copy = allocated(av->av_mallocz(track.extradata.size() + AV_INPUT_BUFFER_PADDING_SIZE));
    context->extradata = static_cast<std::uint8_t*>(copy);
    context->extradata_size = static_cast<int>(track.extradata.size());
    std::memcpy(copy, track.extradata.data(), track.extradata.size());
  }
  return context;
}

inline bool is_interlaced(const AVFrame& frame) {
#if LIBAVUTIL_VERSION_MAJOR < 59
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  return frame.interlaced_frame != 0;
#pragma GCC diagnostic pop
#else
  return (frame.flags & AV_FRAME_FLAG_INTERLACED) != 0;
#endif
}

inline ColourMatrix matrix_of(const AVFrame& frame) {
  const bool is_420 = frame.format == AV_PIX_FMT_YUV420P || frame.format == AV_PIX_FMT_YUVJ420P;
  if (!is_420 || frame.height % 2 != 0 || is_interlaced(frame) ||
      frame.linesize[1] != frame.linesize[2])
    return {};
  const bool is_full = frame.color_range == AVCOL_RANGE_JPEG || frame.format == AV_PIX_FMT_YUVJ420P;
  switch (frame.colorspace) {
    case AVCOL_SPC_UNSPECIFIED:
    case AVCOL_SPC_BT470BG:
    case AVCOL_SPC_SMPTE170M:
      return is_full ? ColourMatrix{0, 8192, 11485, -2819, -5850, 14516}
                     : ColourMatrix{16, 9539, 13075, -3209, -6660, 16525};
    case AVCOL_SPC_BT709:
      return is_full ? ColourMatrix{0, 8192, 12901, -1534, -3835, 15201}
                     : ColourMatrix{16, 9539, 14686, -1747, -4366, 17305};
    case AVCOL_SPC_BT2020_NCL:
      return is_full ? ColourMatrix{0, 8192, 12080, -1348, -4680, 15412}
                     : ColourMatrix{16, 9539, 13752, -1535, -5328, 17545};
    default:
      return {};
  }
}

class AvDecoder final : public Decoder {
 public:
  explicit AvDecoder(const Track& track) : is_hevc_(track.codec == Codec::hevc) {
    const AVCodecID id = codec_id_of(track);
    const AVCodec* codec = av->avcodec_find_decoder(id);
    // FFmpeg's own for AV1 only drives hardware.
    if (codec == nullptr || std::string_view(codec->name) == "av1") {
      pinfeed::detail::fail<SampleError>("this FFmpeg, {}, has no decoder for its codec, {}.",
                                         av->av_version_info(), av->avcodec_get_name(id));
    }
    context_ = context_for(track, codec);
    context_->thread_count = 1;
    context_->max_pixels = kMaxFramePixels;
    if (is_hevc_) {
      // The other decoders flag the frames that they mend. This one would say nothing.
      context_->err_recognition |= AV_EF_EXPLODE;
      context_->get_buffer2 = &get_marked_buffer;
    }
    check(av->avcodec_open2(context_.get(), codec, nullptr), "its codec's header cannot be read");
  }

  void send(const Packet& packet, std::int64_t tag) override {
    av->av_packet_unref(packet_.get());
    // FFmpeg copies data that it does not own, and pads it.
    packet_->data = reinterpret_cast<std::uint8_t*>(const_cast<std::byte*>(packet.data.data()));
    packet_->size = static_cast<int>(packet.data.size());
    packet_->pts = tag;
    packet_->flags =
        (packet.is_key ? AV_PKT_FLAG_KEY : 0) | (packet.is_hidden ? AV_PKT_FLAG_DISCARD : 0);
    if (!packet.extradata.empty()) {
      std::memcpy(allocated(av->av_packet_new_side_data(packet_.get(), AV_PKT_DATA_NEW_EXTRADATA,
                                                        packet.extradata.size())),
                  packet.extradata.data(), packet.extradata.size());
    }
    check(av->avcodec_send_packet(context_.get(), packet.data.empty() ? nullptr : packet_.get()),
          kDamaged);
  }

  const Frame* receive() override {
    const int status = av->avcodec_receive_frame(context_.get(), decoded_.get());
    if (status == AVERROR(EAGAIN) || status == AVERROR_EOF) return nullptr;
    check(status, kDamaged);
    // Newer versions do this themselves, which shows where untagged video is joined to tagged.
    if (decoded_->colorspace == AVCOL_SPC_UNSPECIFIED) decoded_->colorspace = context_->colorspace;
    if (decoded_->color_range == AVCOL_RANGE_UNSPECIFIED)
      decoded_->color_range = context_->color_range;
    const AVFrame& from = *decoded_;
    const std::uint8_t* mark = is_hevc_ ? mark_in(from, from.width, from.height) : nullptr;
    frame_ = {
        .tag = from.pts,
        .format = {{from.height, from.width}, matrix_of(from)},
        .planes = {from.data[0], from.data[1], from.data[2], from.linesize[0], from.linesize[1]},
        .first_plane_row_bytes = row_bytes(from, from.width),
        .colours = from.colorspace << 8 | from.color_range,
        .is_damaged = from.decode_error_flags != 0 || (from.flags & AV_FRAME_FLAG_CORRUPT) != 0 ||
                      (mark != nullptr && std::memcmp(mark, kMark.data(), kMark.size()) == 0)};
    return &frame_;
  }

  void convert(std::uint8_t* rgb, int stride_bytes) override {
    const AVFrame& from = *decoded_;
    // PyAV converts each field by itself, which keeps their colours apart.
    const int fields = is_interlaced(from) && from.height > 2 ? 2 : 1;
    const ScalerKey key{from.width,       from.height,          from.format, from.colorspace,
                        from.color_range, from.chroma_location, fields};
    if (std::exchange(scaler_key_, key) != key) scalers_ = {};
    for (int field = 0; field < fields; ++field) {
      const int height = (from.height + fields - 1 - field) / fields;
      Owned<SwsContext>& scaler = scalers_.at(field);
      if (!scaler) scaler = scaler_for(from, height, fields, field);
      std::array<const std::uint8_t*, 4> planes{};
      std::array<int, 4> strides{};
      for (std::size_t i = 0; i < planes.size() && from.data[i] != nullptr; ++i) {
        planes[i] = from.data[i] + std::ptrdiff_t{field} * from.linesize[i];
        strides[i] = fields * from.linesize[i];
      }
      const std::array<std::uint8_t*, 4> to{rgb + std::ptrdiff_t{field} * stride_bytes};
      const std::array<int, 4> to_strides{fields * stride_bytes};
      check(sws->sws_scale(scaler.get(), planes.data(), strides.data(), 0, height, to.data(),
                           to_strides.data()),
            kNoRgb);
    }
  }

  void restart() override { av->avcodec_flush_buffers(context_.get()); }

 private:
  using ScalerKey = std::array<int, 7>;
  static constexpr const char* kDamaged = "the decoder refuses it";
  static constexpr const char* kNoRgb = "its pixels cannot be made RGB";

  // Where a damaged HEVC frame ends early, FFmpeg leaves what was in the buffer: an earlier frame.
  // So its last pixels are marked first.
  static constexpr std::array<std::uint8_t, 8> kMark{0xf3, 0x07, 0x0d, 0xe9,
                                                     0x71, 0xfe, 0x02, 0x9b};

  static int row_bytes(const AVFrame& frame, int width) {
    return av->av_image_get_linesize(static_cast<AVPixelFormat>(frame.format), width, 0);
  }

  static std::uint8_t* mark_in(const AVFrame& frame, int width, int height) {
    const std::ptrdiff_t column = row_bytes(frame, width) - std::ssize(kMark);
    if (column < 0 || height < 1) return nullptr;
    return frame.data[0] + std::ptrdiff_t{height - 1} * frame.linesize[0] + column;
  }

  static int get_marked_buffer(AVCodecContext* context, AVFrame* frame, int flags) {
    const int status = av->avcodec_default_get_buffer2(context, frame, flags);
    if (status < 0) return status;
    if (std::uint8_t* mark = mark_in(*frame, context->width, context->height))
      std::memcpy(mark, kMark.data(), kMark.size());
    return status;
  }

  /// Set up as PyAV's is.
  static Owned<SwsContext> scaler_for(const AVFrame& frame, int height, int fields, int field) {
    Owned<SwsContext> scaler(allocated(sws->sws_alloc_context()));
    const auto set = [&](const char* name, int value) {
      check(sws->av_opt_set_int(scaler.get(), name, value, 0), kNoRgb);
    };
    const AVPixFmtDescriptor& layout =
        *av->av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame.format));
    const int is_full = frame.color_range == AVCOL_RANGE_JPEG ? 1 : 0;
    set("srcw", frame.width);
    set("dstw", frame.width);
    set("srch", height);
    set("dsth", height);
    set("src_format", sws->av_get_pix_fmt(layout.name));
    set("dst_format", sws->av_get_pix_fmt("rgb24"));
    set("src_range", is_full);
    set("sws_flags", SWS_BILINEAR);
    // In 256ths of a pixel, from the first luma sample. The locations count from the left.
    const int location = frame.chroma_location == AVCHROMA_LOC_UNSPECIFIED
                             ? AVCHROMA_LOC_CENTER - 1
                             : frame.chroma_location - 1;
    const int across = location % 2 * 128;
    const int down = ((location < 2 ? 128 : location < 4 ? 0 : 256) + 256 * field) / fields;
    if (layout.log2_chroma_w > 0) set("src_h_chr_pos", across * ((1 << layout.log2_chroma_w) - 1));
    if (layout.log2_chroma_h > 0) set("src_v_chr_pos", down * ((1 << layout.log2_chroma_h) - 1));
    check(sws->sws_init_context(scaler.get(), nullptr, nullptr), kNoRgb);
    const int* factors = sws->sws_getCoefficients(frame.colorspace);
    sws->sws_setColorspaceDetails(scaler.get(), factors, is_full, factors, 1, 0, 1 << 16, 1 << 16);
    return scaler;
  }

  bool is_hevc_;
  Owned<AVCodecContext> context_;
  Owned<AVPacket> packet_{allocated(av->av_packet_alloc())};
  Owned<AVFrame> decoded_{allocated(av->av_frame_alloc())};
  Frame frame_;
  std::array<Owned<SwsContext>, 2> scalers_;
  ScalerKey scaler_key_{};
};

class AvParser final : public Parser {
 public:
  explicit AvParser(const Track& track)
      : context_(context_for(track, nullptr)),
        parser_(allocated(av->av_parser_init(context_->codec_id))) {
    parser_->flags |= PARSER_FLAG_COMPLETE_FRAMES;
  }

  PictureOrder parse(Bytes packet) override {
    padded_.assign(packet.begin(), packet.end());
    padded_.resize(packet.size() + AV_INPUT_BUFFER_PADDING_SIZE);
    std::uint8_t* parsed = nullptr;
    int parsed_bytes = 0;
    av->av_parser_parse2(parser_.get(), context_.get(), &parsed, &parsed_bytes,
                         reinterpret_cast<const std::uint8_t*>(padded_.data()),
                         static_cast<int>(packet.size()), AV_NOPTS_VALUE, AV_NOPTS_VALUE, -1);
    return {parser_->output_picture_number,
            parser_->picture_structure == AV_PICTURE_STRUCTURE_TOP_FIELD ||
                parser_->picture_structure == AV_PICTURE_STRUCTURE_BOTTOM_FIELD};
  }

 private:
  Owned<AVCodecContext> context_;
  Owned<AVCodecParserContext> parser_;
  std::vector<std::byte> padded_;
};

}  // namespace pinfeed::video::detail::PINFEED_FFMPEG_BUILD
