#pragma once

// For version.cpp alone, since these headers differ from one compilation of it to the next.

#include <dlfcn.h>

#include <array>
#include <memory>

#include <pinfeed/detail/messages.hpp>

#include "ffmpeg/ffmpeg.hpp"

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/display.h>
#include <libavutil/imgutils.h>
#include <libavutil/opt.h>
#include <libswscale/swscale.h>
}

namespace pinfeed::video::detail::PINFEED_FFMPEG_BUILD {

/// FFmpeg's functions. A library's handle also finds those of the libraries that it links.
struct Library {
  explicit Library(void* library) : handle(library) {}

  void* handle;
  bool is_whole = true;

  void* find(const char* name) {
    void* found = dlsym(handle, name);
    is_whole = is_whole && found != nullptr;
    return found;
  }
};

// NOLINTBEGIN(bugprone-macro-parentheses): it declares that name
#define PINFEED_FUNCTION(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(find(#name))
// NOLINTEND(bugprone-macro-parentheses)

/// These show no struct's layout, so they may be of another version than the rest.
struct Swscale : Library {
  using Library::Library;

  PINFEED_FUNCTION(av_get_pix_fmt);
  PINFEED_FUNCTION(av_log_get_level);
  PINFEED_FUNCTION(av_log_set_level);
  PINFEED_FUNCTION(av_opt_set_int);
  PINFEED_FUNCTION(sws_alloc_context);
  PINFEED_FUNCTION(sws_freeContext);
  PINFEED_FUNCTION(sws_getCoefficients);
  PINFEED_FUNCTION(sws_init_context);
  PINFEED_FUNCTION(sws_scale);
  PINFEED_FUNCTION(sws_setColorspaceDetails);
};

struct Avformat : Library {
  using Library::Library;

  PINFEED_FUNCTION(av_display_rotation_get);
  PINFEED_FUNCTION(av_frame_alloc);
  PINFEED_FUNCTION(av_frame_free);
  PINFEED_FUNCTION(av_freep);
  PINFEED_FUNCTION(av_image_get_linesize);
  PINFEED_FUNCTION(av_log_get_level);
  PINFEED_FUNCTION(av_log_set_level);
  PINFEED_FUNCTION(av_mallocz);
  PINFEED_FUNCTION(av_opt_set);
  PINFEED_FUNCTION(av_packet_alloc);
  PINFEED_FUNCTION(av_packet_free);
  PINFEED_FUNCTION(av_packet_get_side_data);
  PINFEED_FUNCTION(av_packet_new_side_data);
  PINFEED_FUNCTION(av_packet_unref);
  PINFEED_FUNCTION(av_parser_close);
  PINFEED_FUNCTION(av_parser_init);
  PINFEED_FUNCTION(av_parser_parse2);
  PINFEED_FUNCTION(av_pix_fmt_desc_get);
  PINFEED_FUNCTION(av_read_frame);
  PINFEED_FUNCTION(av_strerror);
  PINFEED_FUNCTION(av_version_info);
  PINFEED_FUNCTION(avcodec_alloc_context3);
  PINFEED_FUNCTION(avcodec_default_get_buffer2);
  PINFEED_FUNCTION(avcodec_descriptor_get);
  PINFEED_FUNCTION(avcodec_find_decoder);
  PINFEED_FUNCTION(avcodec_flush_buffers);
  PINFEED_FUNCTION(avcodec_free_context);
  PINFEED_FUNCTION(avcodec_get_name);
  PINFEED_FUNCTION(avcodec_open2);
  PINFEED_FUNCTION(avcodec_receive_frame);
  PINFEED_FUNCTION(avcodec_send_packet);
  PINFEED_FUNCTION(avcodec_version);
  PINFEED_FUNCTION(avformat_alloc_context);
  PINFEED_FUNCTION(avformat_close_input);
  PINFEED_FUNCTION(avformat_find_stream_info);
  PINFEED_FUNCTION(avformat_index_get_entry);
  PINFEED_FUNCTION(avformat_open_input);
  PINFEED_FUNCTION(avformat_version);
  PINFEED_FUNCTION(avio_alloc_context);
  PINFEED_FUNCTION(avio_context_free);
  PINFEED_FUNCTION(avutil_version);
#if LIBAVFORMAT_VERSION_MAJOR < 61
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  PINFEED_FUNCTION(av_stream_get_side_data);
#pragma GCC diagnostic pop
#endif
};

#undef PINFEED_FUNCTION

/// By Codec.
inline constexpr std::array kCodecIds{AV_CODEC_ID_NONE, AV_CODEC_ID_H264, AV_CODEC_ID_HEVC,
                                      AV_CODEC_ID_VP9,  AV_CODEC_ID_AV1,  AV_CODEC_ID_MPEG4};

inline AVCodecID codec_id_of(const Track& track) {
  return track.codec == Codec::other ? static_cast<AVCodecID>(track.parameters.codec_id)
                                     : kCodecIds.at(static_cast<std::size_t>(track.codec));
}

// Set once, before anything else here runs.
inline const Avformat* av = nullptr;
inline const Swscale* sws = nullptr;

struct Free {
  void operator()(AVCodecContext* context) const { av->avcodec_free_context(&context); }
  void operator()(AVCodecParserContext* parser) const { av->av_parser_close(parser); }
  void operator()(AVFormatContext* context) const { av->avformat_close_input(&context); }
  void operator()(AVFrame* frame) const { av->av_frame_free(&frame); }
  void operator()(AVPacket* packet) const { av->av_packet_free(&packet); }
  void operator()(SwsContext* context) const { sws->sws_freeContext(context); }
  void operator()(AVIOContext* context) const {
    av->av_freep(static_cast<void*>(&context->buffer));
    av->avio_context_free(&context);
  }
};

template <class T>
using Owned = std::unique_ptr<T, Free>;

template <class T>
T* allocated(T* memory) {
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

inline void check(int status, const char* what_failed) {
  if (status >= 0) return;
  std::array<char, AV_ERROR_MAX_STRING_SIZE> text{};
  av->av_strerror(status, text.data(), text.size());
  pinfeed::detail::fail<SampleError>("{} (FFmpeg: {}).", what_failed, text.data());
}

}  // namespace pinfeed::video::detail::PINFEED_FFMPEG_BUILD
