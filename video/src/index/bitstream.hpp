#pragma once

#include <vector>

#include "ffmpeg/ffmpeg.hpp"

namespace pinfeed::video::detail {

/// What the first bytes of a packet's units tell.
struct PacketFacts {
  /// Decoding that starts here gives every frame that is shown from here on.
  bool is_entry = false;
  /// An entry of H.264 that is no fresh start. Decoders differ in how they begin there.
  bool is_recovery_point = false;
  /// No other frame is predicted from it, and it carries no settings.
  bool is_disposable = false;
  /// It may give no frame, as one with only settings or a hidden frame does, or several.
  bool is_irregular = false;
  /// The header that sets the size and the colours, if it has one.
  Bytes sequence_header{};
  /// In H.264 and HEVC: whether it brings a picture header, and one that the extradata lacks.
  bool has_settings = false;
  bool has_new_settings = false;
};

/// Of two headers. Muxers differ in the zeros that they leave at the end.
bool are_alike(Bytes one, Bytes other);

/// Looks into the packets of one track. It takes any bytes, and leaves damage to the decoders.
class Bitstream {
 public:
  /// `extradata` must outlive it.
  Bitstream(Codec codec, Bytes extradata);

  PacketFacts facts(Bytes packet) const;
  /// Whether a slice has zeros in its middle, which no encoder writes. A download with a gap leaves
  /// them, and decoders take them for the slice's end.
  bool has_hole(Bytes packet) const;
  /// Whether the packet ends in more zeros than padding explains. It may have lost its end, which
  /// FFmpeg notices and NVDEC does not.
  static bool ends_in_zeros(Bytes packet);
  /// That in the extradata, if there is one.
  Bytes sequence_header() const;

  /// Appends the packet as NVIDIA's parser takes it. The first of a run brings the extradata's
  /// settings. False if the packet is malformed.
  bool append_plain(Bytes packet, bool is_first, std::vector<std::byte>& to) const;

 private:
  void read_settings(Bytes extradata);
  /// Calls visit(unit) for each NAL unit. False if their lengths do not add up.
  template <class Visit>
  bool for_each_unit(Bytes packet, const Visit& visit) const;
  bool has_units() const { return codec_ == Codec::h264 || codec_ == Codec::hevc; }
  bool is_sequence_header(Bytes unit) const;
  PacketFacts facts_of_units(Bytes packet) const;
  PacketFacts facts_of_mpeg4(Bytes packet) const;

  Codec codec_;
  /// Of the length before each unit. 0 where start codes part them.
  std::size_t length_bytes_ = 0;
  /// Of HEVC's highest temporal layer, if that is known.
  int top_layer_ = -1;
  std::vector<Bytes> settings_;
};

}  // namespace pinfeed::video::detail
