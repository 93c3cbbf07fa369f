#include "index/bitstream.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace pinfeed::video::detail {
namespace {

constexpr std::array kStartCode{std::byte{0}, std::byte{0}, std::byte{1}};

/// Zero past the end.
unsigned byte_at(Bytes bytes, std::size_t at) {
  return at < bytes.size() ? std::to_integer<unsigned>(bytes[at]) : 0;
}

std::size_t big_endian(Bytes bytes, std::size_t at, std::size_t count) {
  std::size_t value = 0;
  for (std::size_t i = 0; i < count; ++i) value = value << 8 | byte_at(bytes, at + i);
  return value;
}

Bytes part_of(Bytes bytes, std::size_t at, std::size_t count) {
  at = std::min(at, bytes.size());
  return bytes.subspan(at, std::min(count, bytes.size() - at));
}

unsigned h264_type(Bytes unit) { return byte_at(unit, 0) & 31; }
unsigned hevc_type(Bytes unit) { return byte_at(unit, 0) >> 1 & 63; }

/// Whether an H.264 SEI unit has a recovery point that is exact at once. Intra refresh has ones
/// that take many frames.
bool recovers_at_once(Bytes unit) {
  constexpr std::size_t kRecoveryPoint = 6;
  std::size_t at = 1;
  const auto number = [&] {
    std::size_t sum = 0;
    while (byte_at(unit, at) == 255) sum += byte_at(unit, at++);
    return sum + byte_at(unit, at++);
  };
  while (at < unit.size()) {
    const std::size_t type = number();
    const std::size_t size_bytes = number();
    // The code for a count of 0, and then exact_match_flag.
    if (type == kRecoveryPoint) return byte_at(unit, at) >> 6 == 3;
    at += size_bytes;
  }
  return false;
}

PacketFacts facts_of_vp9(Bytes packet) {
  // A key frame's sync code comes after one byte of flags, and then its colours and its size. The
  // fourth profile has one flag more, so it never matches.
  constexpr std::size_t kSyncCode = 0x498342;
  const bool is_key = (byte_at(packet, 0) & 0x0c) == 0 && big_endian(packet, 1, 3) == kSyncCode;
  // The flags for showing an earlier frame or this one. The last byte tells of several frames.
  const unsigned shown_flags = (byte_at(packet, 0) & 0x30) == 0x30 ? 0x05 : 0x0a;
  const bool has_several = byte_at(packet, packet.size() - 1) >> 5 == 6;
  return {.is_entry = is_key,
          .is_irregular = (byte_at(packet, 0) & shown_flags) == 0 && !has_several,
          .sequence_header = is_key ? part_of(packet, 1, 7) : Bytes()};
}

PacketFacts facts_of_av1(Bytes packet) {
  constexpr unsigned kSequenceHeader = 1;
  constexpr unsigned kFrameHeader = 3;
  constexpr unsigned kFrame = 6;
  PacketFacts facts;
  for (std::size_t at = 0; at < packet.size();) {
    const unsigned header = byte_at(packet, at);
    at += (header & 4) != 0 ? 2 : 1;
    std::size_t size_bytes = (header & 2) != 0 ? 0 : packet.size();
    for (int shift = 0; (header & 2) != 0 && shift < 56; shift += 7) {
      size_bytes |= std::size_t{byte_at(packet, at) & 127} << shift;
      if (byte_at(packet, at++) < 128) break;
    }
    const unsigned type = header >> 3 & 15;
    if (type == kSequenceHeader) facts.sequence_header = part_of(packet, at, size_bytes);
    if (type == kFrameHeader || type == kFrame) {
      // A new frame, of the type "key", that is shown.
      facts.is_entry = byte_at(packet, at) >> 4 == 1;
      break;
    }
    at += size_bytes;
  }
  return facts;
}

}  // namespace

bool are_alike(Bytes one, Bytes other) {
  const auto trimmed = [](Bytes unit) {
    while (!unit.empty() && unit.back() == std::byte{0}) unit = unit.first(unit.size() - 1);
    return unit;
  };
  return std::ranges::equal(trimmed(one), trimmed(other));
}

template <class Visit>
bool Bitstream::for_each_unit(Bytes packet, const Visit& visit) const {
  if (length_bytes_ == 0) {
    const auto next_code = [](Bytes bytes) {
      const void* found =
          bytes.empty() ? nullptr
                        : memmem(bytes.data(), bytes.size(), kStartCode.data(), kStartCode.size());
      return found != nullptr ? static_cast<const std::byte*>(found) - bytes.data()
                              : std::ssize(bytes);
    };
    for (packet = packet.subspan(next_code(packet)); !packet.empty();) {
      packet = packet.subspan(kStartCode.size());
      Bytes unit = packet.first(next_code(packet));
      packet = packet.subspan(unit.size());
      while (!unit.empty() && unit.back() == std::byte{0}) unit = unit.first(unit.size() - 1);
      visit(unit);
    }
    return true;
  }
  while (packet.size() >= length_bytes_) {
    const std::size_t size_bytes = big_endian(packet, 0, length_bytes_);
    if (size_bytes > packet.size() - length_bytes_) return false;
    visit(packet.subspan(length_bytes_, size_bytes));
    packet = packet.subspan(length_bytes_ + size_bytes);
  }
  return packet.empty();
}

Bitstream::Bitstream(Codec codec, Bytes extradata) : codec_(codec) {
  if (!has_units()) return;
  read_settings(extradata);
  if (const Bytes header = sequence_header(); codec_ == Codec::hevc && !header.empty())
    top_layer_ = static_cast<int>(byte_at(header, 2) >> 1 & 7);
}

/// From an avcC or an hvcC box, or from units with start codes.
void Bitstream::read_settings(Bytes extradata) {
  if (big_endian(extradata, 0, 3) <= 1) {
    for_each_unit(extradata, [&](Bytes unit) { settings_.push_back(unit); });
    return;
  }
  std::size_t at = codec_ == Codec::h264 ? 4 : 21;
  const auto take = [&](std::size_t count) {
    return big_endian(extradata, (at += count) - count, count);
  };
  const auto take_units = [&](std::size_t count) {
    for (; count > 0 && at < extradata.size(); --count) {
      const std::size_t size_bytes = take(2);
      settings_.push_back(part_of(extradata, at, size_bytes));
      at += size_bytes;
    }
  };
  length_bytes_ = (take(1) & 3) + 1;
  if (codec_ == Codec::h264) {
    take_units(take(1) & 31);
    take_units(take(1));
    return;
  }
  for (std::size_t arrays = take(1); arrays > 0; --arrays) take_units(take(3) & 0xffff);
}

bool Bitstream::is_sequence_header(Bytes unit) const {
  return codec_ == Codec::h264 ? h264_type(unit) == 7 : hevc_type(unit) == 33;
}

Bytes Bitstream::sequence_header() const {
  const auto found =
      std::ranges::find_if(settings_, [this](Bytes unit) { return is_sequence_header(unit); });
  return found != settings_.end() ? *found : Bytes();
}

PacketFacts Bitstream::facts(Bytes packet) const {
  if (has_units()) return facts_of_units(packet);
  if (codec_ == Codec::mpeg4) return facts_of_mpeg4(packet);
  if (codec_ == Codec::vp9) return facts_of_vp9(packet);
  return codec_ == Codec::av1 ? facts_of_av1(packet) : PacketFacts{.is_entry = true};
}

PacketFacts Bitstream::facts_of_units(Bytes packet) const {
  PacketFacts facts;
  bool has_slice = false;
  bool is_needed = false;
  bool recovers = false;
  const bool is_whole = for_each_unit(packet, [&](Bytes unit) {
    if (is_sequence_header(unit)) facts.sequence_header = unit;
    if (codec_ == Codec::h264 ? h264_type(unit) == 8 : hevc_type(unit) == 34) {
      facts.has_settings = true;
      facts.has_new_settings |=
          std::ranges::none_of(settings_, [unit](Bytes known) { return are_alike(known, unit); });
    }
    if (codec_ == Codec::h264) {
      // 1 to 5 are slices, of which 5 starts anew. 6 is SEI, 9 a delimiter and 12 filler.
      const unsigned type = h264_type(unit);
      has_slice |= type >= 1 && type <= 5;
      is_needed |=
          type != 6 && type != 9 && type != 12 && (type != 1 || byte_at(unit, 0) >> 5 != 0);
      facts.is_entry |= type == 5;
      recovers |= type == 6 && recovers_at_once(unit);
    } else {
      // Below 32 are slices. The even ones below 16 serve only higher layers, and from 16 they are
      // entries. 35 is a delimiter, and from 38 come filler and SEI.
      const unsigned type = hevc_type(unit);
      const bool is_on_top = static_cast<int>(byte_at(unit, 1) & 7) - 1 == top_layer_;
      has_slice |= type < 32;
      is_needed |= type < 32 ? type >= 16 || type % 2 == 1 || !is_on_top : type != 35 && type < 38;
      facts.is_entry |= type >= 16 && type <= 21;
    }
  });
  facts.is_recovery_point = recovers && !facts.is_entry;
  facts.is_entry |= recovers;
  facts.is_irregular = is_whole && !has_slice;
  facts.is_disposable = is_whole && has_slice && !is_needed;
  return facts;
}

PacketFacts Bitstream::facts_of_mpeg4(Bytes packet) const {
  constexpr unsigned kGroup = 0xb3;
  constexpr unsigned kPicture = 0xb6;
  constexpr unsigned kBidirectional = 2;
  // A picture that is marked as not coded has only its time.
  constexpr std::size_t kMostBytesOfNoPicture = 16;
  PacketFacts facts;
  int pictures = 0;
  for_each_unit(packet, [&](Bytes unit) {
    if (byte_at(unit, 0) == kGroup || unit.empty()) return;
    if (byte_at(unit, 0) != kPicture) {
      // All other units, since one names the encoder, whose rounding FFmpeg follows.
      facts.sequence_header = {
          (facts.sequence_header.empty() ? unit : facts.sequence_header).begin(), unit.end()};
      return;
    }
    const unsigned type = byte_at(unit, 1) >> 6;
    ++pictures;
    facts.is_entry |= type == 0;
    // In AVI, B-frames have no times, and may share the packet of another frame.
    facts.is_irregular |= type == kBidirectional || unit.size() <= kMostBytesOfNoPicture;
  });
  facts.is_irregular |= pictures != 1;
  return facts;
}

bool Bitstream::has_hole(Bytes packet) const {
  constexpr std::array<std::byte, 8> kZeros{};
  bool found = false;
  if (!has_units()) return false;
  for_each_unit(packet, [&](Bytes unit) {
    if (codec_ == Codec::h264 ? h264_type(unit) > 5 : hevc_type(unit) >= 32) return;
    const auto* zeros = static_cast<const std::byte*>(
        memmem(unit.data(), unit.size(), kZeros.data(), kZeros.size()));
    // Padding may follow a slice, and in a careless file a start code may follow that.
    const Bytes rest = zeros != nullptr ? unit.subspan(zeros - unit.data()) : Bytes();
    const auto next =
        std::ranges::find_if(rest, [](std::byte each) { return each != std::byte{0}; });
    found = found || (next != rest.end() && *next != std::byte{1});
  });
  return found;
}

bool Bitstream::ends_in_zeros(Bytes packet) {
  return packet.size() >= 4 && big_endian(packet, packet.size() - 4, 4) == 0;
}

bool Bitstream::append_plain(Bytes packet, bool is_first, std::vector<std::byte>& to) const {
  const auto append = [&to](Bytes bytes) { to.insert(to.end(), bytes.begin(), bytes.end()); };
  if (!has_units()) {
    append(packet);
    return true;
  }
  const auto append_unit = [&](Bytes unit) {
    append(kStartCode);
    append(unit);
  };
  if (is_first) std::ranges::for_each(settings_, append_unit);
  return for_each_unit(packet, append_unit);
}

}  // namespace pinfeed::video::detail
