#include "index/video_index.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <optional>

#include <pinfeed/detail/content_hash.hpp>
#include <pinfeed/detail/messages.hpp>

#include "decode/codec.hpp"
#include "index/packet_reader.hpp"
#include "index/plain_decode.hpp"

namespace pinfeed::video::detail {
namespace {

using pinfeed::detail::fail;

/// The most frames that H.264 and HEVC hold back.
constexpr std::size_t kMostReordered = 16;

/// FFmpeg takes the end of an AVI or Matroska file for that of its video, whatever the header says.
bool is_shorter_than_declared(const Input& input) {
  std::array<std::uint8_t, 128> start{};
  if (input.size_bytes() < start.size()) return false;
  input.read(0, std::as_writable_bytes(std::span(start)));
  const vision::detail::FileBytes header(start.data(), start.size());
  // A file that was streamed has all ones for its size.
  if (header.has_text(0, "RIFF"))
    return header.le32(4) != UINT32_MAX && header.le32(4) + std::uint64_t{7} > input.size_bytes();
  // Matroska has a header and then a segment. A size's leading zeros count its further bytes.
  std::uint64_t at = 0;
  for (const std::string_view element : {"\x1a\x45\xdf\xa3", "\x18\x53\x80\x67"}) {
    if (!header.holds(at, 12) || !header.has_text(at, element) || start[at + 4] == 0) return false;
    at += element.size();
    const int bytes = std::countl_zero(start[at]) + 1;
    const std::uint64_t all_ones = (std::uint64_t{1} << 7 * bytes) - 1;
    std::uint64_t size_bytes = 0;
    for (int i = 0; i < bytes; ++i) size_bytes = (size_bytes << 8 | start[at++]) & all_ones;
    if (size_bytes == all_ones) return false;
    at += size_bytes;
  }
  return at > input.size_bytes();
}

class Indexer {
 public:
  explicit Indexer(const Input& input) : input_(input) {}

  VideoIndex finish() && {
    list_packets();
    if (!rank_by_times() || !agrees_with_headers() || !read_first_frame()) rank_by_decoding();
    if (index_.frames.empty()) throw SampleError("it has no frame that can be decoded.");
    set_seconds();
    if (index_.lost_frames == nullptr && is_shorter_than_declared(input_))
      index_.lost_frames = "the file ends before its data.";
    index_.packets.shrink_to_fit();
    index_.frames.shrink_to_fit();
    return std::move(index_);
  }

 private:
  void list_packets() {
    const std::unique_ptr<Demuxer> demuxer = ffmpeg().demuxer(input_);
    index_.track = demuxer->track();
    index_.extradata = {index_.track.extradata};
    Bitstream bitstream(index_.track.codec, index_.extradata.back());
    std::size_t extradata_bytes = 0;
    const bool is_mpeg4 = index_.track.codec == Codec::mpeg4;
    while (const std::optional<Packet> packet = demuxer->next(is_mpeg4)) {
      if (times_.size() == kMaxPackets)
        fail<SampleError>("it has more than {} frames.\n  Cut it into parts.", kMaxPackets);
      if (follows_hole(*packet)) break;
      if (!packet->extradata.empty() &&
          !std::ranges::equal(packet->extradata, index_.extradata.back())) {
        extradata_bytes += packet->extradata.size();
        if (extradata_bytes > input_.size_bytes())
          throw SampleError("the container is damaged: it changes the codec's header without end.");
        index_.extradata.emplace_back(packet->extradata.begin(), packet->extradata.end());
        bitstream = {index_.track.codec, index_.extradata.back()};
      }
      const PacketFacts facts =
          packet->is_unread ? PacketFacts{.is_entry = true} : bitstream.facts(packet->data);
      is_irregular_ |= facts.is_irregular || (is_mpeg4 && has_other_header(facts)) ||
                       (may_reorder() && needs_earlier_settings(*packet, facts, bitstream));
      index_.packets.push_back(
          {.position = locate(*packet),
           .size_bytes = static_cast<std::uint32_t>(packet->data.size()),
           .settings = static_cast<std::uint32_t>(index_.extradata.size() - 1),
           .is_key = (index_.track.is_intra_only || packet->is_key) && facts.is_entry,
           .is_unread = packet->is_unread,
           .is_hidden = packet->is_hidden});
      times_.push_back(packet->time);
    }
    if (times_.empty()) throw SampleError("it has no frames.");
  }

  /// A demuxer passes over bytes that it cannot read, and the frames after them would get the
  /// numbers of those that are lost. The packet before may reach into the hole, so that goes too.
  bool follows_hole(const Packet& packet) {
    constexpr std::int64_t kMostBytesBetweenPackets = 4096;
    if (packet.time == kNoTime) return false;
    const double step = static_cast<double>(packet.time) - latest_time_;
    latest_time_ = std::max(latest_time_, static_cast<double>(packet.time));
    if (times_.empty() || std::isinf(step)) return false;
    if (times_.size() > 1 && step > 1.5 * longest_step_ && !after_pause_)
      after_pause_ = times_.size();
    if (after_pause_ && packet.skipped_bytes > kMostBytesBetweenPackets) {
      index_.lost_frames = "the container cannot be read there.";
      index_.packets.resize(*after_pause_ - 1);
      times_.resize(*after_pause_ - 1);
      return true;
    }
    // ASF gives the first packets after a hole the position of its start.
    if (after_pause_ && times_.size() > *after_pause_ && packet.position != last_position_)
      after_pause_.reset();
    last_position_ = packet.position;
    longest_step_ = std::max(longest_step_, step);
    return false;
  }

  /// As in joined files, where a decode that starts at this packet would not be the plain one.
  /// FFmpeg also gives new colours to the frames that it still holds back.
  bool needs_earlier_settings(const Packet& packet, PacketFacts facts, const Bitstream& bitstream) {
    constexpr std::uint64_t kBytesBeforeSlices = 4096;
    if (packet.is_unread && packet.is_key) {
      const std::uint64_t at = std::min<std::uint64_t>(packet.position, input_.size_bytes());
      nearby_.resize(std::min({kBytesBeforeSlices, packet.data.size(), input_.size_bytes() - at}));
      input_.read(at, nearby_);
      facts = bitstream.facts(nearby_);
    }
    has_new_settings_ |= facts.has_new_settings;
    const bool has_header = !facts.sequence_header.empty();
    if (!has_header && !packet.is_key) return false;
    const Bytes header = has_header ? facts.sequence_header : bitstream.sequence_header();
    if (first_header_.empty()) first_header_.assign(header.begin(), header.end());
    return !are_alike(header, first_header_) || (has_new_settings_ && !facts.has_settings);
  }

  /// Than the first packet, which is the one that a run of MPEG-4 learns from.
  bool has_other_header(const PacketFacts& facts) {
    const Bytes header = facts.sequence_header;
    if (times_.empty()) first_header_.assign(header.begin(), header.end());
    return index_.extradata.size() > 1 ||
           (!header.empty() && !std::ranges::equal(header, first_header_));
  }

  /// Some containers give the position of a few bytes of their own, which come first.
  std::int64_t locate(const Packet& packet) {
    constexpr std::size_t kMostHeaderBytes = 32;
    if (packet.is_unread) return packet.position;
    const auto position = static_cast<std::uint64_t>(packet.position);
    index_.is_scattered |= position >= input_.size_bytes();
    if (index_.is_scattered) return 0;
    nearby_.resize(std::min(packet.data.size() + kMostHeaderBytes, input_.size_bytes() - position));
    input_.read(position, nearby_);
    for (std::size_t skipped = 0; skipped + packet.data.size() <= nearby_.size(); ++skipped) {
      if (std::memcmp(&nearby_[skipped], packet.data.data(), packet.data.size()) == 0)
        return static_cast<std::int64_t>(position + skipped);
    }
    index_.is_scattered = true;
    return 0;
  }

  bool may_reorder() const {
    return index_.track.codec == Codec::h264 || index_.track.codec == Codec::hevc;
  }

  /// False if the times cannot be those of one frame for each packet.
  bool rank_by_times() {
    auto& packets = index_.packets;
    if (index_.track.codec == Codec::other && !index_.track.is_intra_only) return false;
    if (is_irregular_ || !packets[0].is_key || std::ranges::count(times_, kNoTime) > 0)
      return false;
    std::int64_t latest = kNoTime;
    for (std::size_t i = 0; i < packets.size(); ++i) {
      // A key frame is shown after all that was decoded before it, unless two parts overlap.
      if (packets[i].is_key && times_[i] < latest) return false;
      latest = std::max(latest, times_[i]);
    }
    std::vector<std::uint32_t> order(packets.size());
    std::iota(order.begin(), order.end(), 0);
    const auto time_of = [this](std::uint32_t packet) { return times_[packet]; };
    if (may_reorder()) std::ranges::sort(order, {}, time_of);
    if (std::ranges::adjacent_find(order, std::greater_equal(), time_of) != order.end())
      return false;
    int& delay = index_.track.parameters.delay;
    for (std::size_t rank = 0; rank < order.size(); ++rank) {
      const std::uint32_t packet = order[rank];
      // No frame comes that early, so the clock has been set back, as in joined files.
      if (packet > rank + kMostReordered) return false;
      // The file starts in an open group, and decoders differ in what they make of that.
      if (!packets[packet].is_hidden && times_[packet] < times_[0]) return false;
      packets[packet].rank = static_cast<std::int32_t>(rank);
      if (!packets[packet].is_hidden) index_.frames.push_back({packet});
      // A decoder that learns of the delay only on the way drops a frame.
      if (index_.track.codec == Codec::h264 && packet > rank)
        delay = std::max(delay, static_cast<int>(packet - rank));
    }
    return true;
  }

  /// A muxer that did not know the order of display numbers the packets as they come. That shows in
  /// the first groups, and so do fields that have a packet each.
  bool agrees_with_headers() {
    constexpr std::size_t kPacketsToCheck = 64;
    if (!may_reorder()) return true;
    const std::unique_ptr<Parser> parser = ffmpeg().parser(index_.track);
    PacketReader reader(input_, index_);
    const auto& packets = index_.packets;
    int last_count = 0;
    for (std::size_t i = 0; i < std::min(packets.size(), kPacketsToCheck); ++i) {
      const auto end = static_cast<std::uint64_t>(packets[i].position) + packets[i].size_bytes;
      if (packets[i].settings != 0 || (i > 0 && end > input_.size_bytes())) break;
      const Packet packet = reader.read(i);
      const PictureOrder order = parser->parse(packet.data);
      const bool is_entry = reader.bitstream().facts(packet.data).is_entry;
      if (order.is_field || (i == 0 && !is_entry)) return false;
      if (!is_entry && order.count < last_count && packets[i].rank > packets[i - 1].rank)
        return false;
      // The times do reorder, so the muxer knew.
      if (i > 0 && packets[i].rank < packets[i - 1].rank) break;
      last_count = order.count;
    }
    return true;
  }

  bool read_first_frame() {
    PacketReader reader(input_, index_);
    Packet packet = reader.read(0);
    packet.is_hidden = false;
    const Bytes own = reader.bitstream().facts(packet.data).sequence_header;
    const Bytes header = own.empty() ? reader.bitstream().sequence_header() : own;
    index_.sequence_header.assign(header.begin(), header.end());
    const std::unique_ptr<Decoder> decoder = ffmpeg().decoder(index_.track);
    try {
      for (const Packet& sent : {packet, Packet()}) {
        decoder->send(sent, 0);
        if (const Frame* frame = decoder->receive()) {
          index_.format = frame->format;
          return true;
        }
      }
    } catch (const SampleError&) {  // NOLINT(bugprone-empty-catch): a whole decode tells the frame
    }
    return false;
  }

  void rank_by_decoding() {
    index_.is_by_decoding = true;
    index_.frames.clear();
    for (VideoIndex::PacketEntry& packet : index_.packets) packet.rank = -1;
    PacketReader reader(input_, index_);
    decode_plainly(reader, [this](std::size_t number, const Frame& frame, Decoder&) {
      if (number == 0) index_.format = frame.format;
      // A frame that the decoder adds at the end has no tag.
      const auto packet = std::min(static_cast<std::size_t>(frame.tag), index_.packets.size() - 1);
      if (index_.packets[packet].rank < 0)
        index_.packets[packet].rank = static_cast<std::int32_t>(number);
      index_.frames.push_back({static_cast<std::uint32_t>(packet), hash_of(frame)});
      return true;
    });
  }

  /// The container's times if they rise, and otherwise its rate. Without either, they stay 0.
  void set_seconds() {
    auto& frames = index_.frames;
    const auto time_of = [this](const VideoIndex::FrameEntry& frame) {
      return times_[frame.packet];
    };
    const bool rise =
        time_of(frames[0]) != kNoTime &&
        std::ranges::adjacent_find(frames, std::greater_equal(), time_of) == frames.end();
    const auto start = static_cast<double>(time_of(frames[0]));
    const Track& track = index_.track;
    for (std::size_t i = 0; i < frames.size() && (rise || track.frame_rate > 0); ++i) {
      frames[i].seconds =
          rise ? (static_cast<double>(time_of(frames[i])) - start) * track.tick_seconds
               : static_cast<double>(i) / track.frame_rate;
    }
  }

  const Input& input_;
  VideoIndex index_;
  /// By packet.
  std::vector<std::int64_t> times_;
  std::vector<std::byte> nearby_;
  std::vector<std::byte> first_header_;
  double latest_time_ = -std::numeric_limits<double>::infinity();
  double longest_step_ = 0;
  std::int64_t last_position_ = 0;
  /// The first packet after an unusual pause, among the last few.
  std::optional<std::size_t> after_pause_;
  bool has_new_settings_ = false;
  bool is_irregular_ = false;
};

}  // namespace

VideoIndex VideoIndex::of(const Input& input) { return Indexer(input).finish(); }

std::uint8_t VideoIndex::orientation() const {
  return std::array<std::uint8_t, 4>{1, 8, 3, 6}.at(track.quarter_turns);
}

void VideoIndex::require_whole() const {
  if (lost_frames != nullptr) refuse_frame(frames.size(), lost_frames);
}

std::size_t VideoIndex::memory_bytes() const {
  std::size_t size_bytes = sizeof(*this) + std::span(packets).size_bytes() +
                           std::span(frames).size_bytes() + track.extradata.size();
  for (const std::vector<std::byte>& settings : extradata) size_bytes += settings.size();
  return size_bytes;
}

std::uint32_t hash_of(const Frame& frame) {
  std::uint64_t hash = static_cast<std::uint32_t>(frame.colours);
  for (int row = 0; row < frame.format.size.height; ++row) {
    const auto* first =
        reinterpret_cast<const char*>(frame.planes.y + row * frame.planes.luma_stride);
    hash = pinfeed::detail::content_hash({first, first + frame.first_plane_row_bytes}, hash);
  }
  return static_cast<std::uint32_t>(hash);
}

}  // namespace pinfeed::video::detail
