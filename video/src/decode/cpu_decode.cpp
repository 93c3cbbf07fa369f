#include "decode/cpu_decode.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include <pinfeed/detail/messages.hpp>

#include "decode/convert_row.hpp"
#include "index/plain_decode.hpp"

namespace pinfeed::video::detail {
namespace {

/// The thread's last decoder, whose frames' memory the next run takes over if it is alike.
class KeptDecoder {
 public:
  static KeptDecoder& of_thread() {
    thread_local KeptDecoder kept;
    return kept;
  }

  Decoder& start(const VideoIndex& index, std::size_t packet) {
    const std::vector<std::byte>& extradata = index.extradata[index.packets[packet].settings];
    if (is_reusable_ && track_.parameters == index.track.parameters &&
        track_.extradata == extradata) {
      decoder_->restart();
      return *decoder_;
    }
    is_reusable_ = false;
    track_ = index.track;
    track_.extradata = extradata;
    decoder_ = ffmpeg().decoder(track_);
    // Other codecs remember what they have learnt about the encoder.
    is_reusable_ = track_.codec != Codec::other && track_.codec != Codec::mpeg4;
    return *decoder_;
  }

  /// It has taken settings that would outlast a restart.
  void retire() { is_reusable_ = false; }

 private:
  Track track_;
  std::unique_ptr<Decoder> decoder_;
  bool is_reusable_ = false;
};

struct Damage {
  std::size_t packet;
  std::string cause;
};

/// One attempt at a run, for an index from the packets' times. Every packet must give its frame
/// whole, and in the order that the index has.
class TimedRun {
 public:
  TimedRun(PacketReader& reader, const Run& run, const TakeFrame& take)
      : reader_(reader), index_(reader.index()), run_(run), take_(take) {}

  std::optional<Damage> decode(bool skips) {
    KeptDecoder& kept = KeptDecoder::of_thread();
    decoder_ = &kept.start(index_, run_.first_packet);
    packet_ = run_.first_packet;
    try {
      if (index_.track.codec == Codec::mpeg4 && packet_ > 0) learn_from_first_packet();
      const bool is_whole = for_each_packet(reader_, run_, skips, [&](const RunPacket& next) {
        const Bytes own = next.facts.sequence_header;
        const Bytes given = reader_.bitstream().sequence_header();
        if (!next.packet.extradata.empty() ||
            (!own.empty() && !given.empty() && !std::ranges::equal(own, given)))
          kept.retire();
        if (!next.is_leading) due_.emplace(index_.packets[next.number].rank, next.number);
        packet_ = next.number;
        if (reader_.bitstream().has_hole(next.packet.data)) throw SampleError(kPartIsMissing);
        const bool goes_on = pass(next.packet, next.is_leading);
        packet_ = std::min(packet_ + 1, run_.last_packet);
        return goes_on;
      });
      if (is_whole && pass({}, false) && !due_.empty())
        damage_ = {due_.begin()->second, "the decoder makes nothing of it."};
    } catch (const SampleError& error) {
      if (is_taking_) throw;
      damage_ = {packet_, error.what()};
    }
    if (damage_) kept.retire();
    return damage_;
  }

 private:
  /// Its headers tell the size, and which encoder's rounding to follow.
  void learn_from_first_packet() {
    decoder_->send(reader_.read(0), 0);
    decoder_->receive();
    decoder_->restart();
  }

  bool pass(const Packet& packet, bool may_fail) {
    try {
      decoder_->send(packet, static_cast<std::int64_t>(packet_));
    } catch (const SampleError&) {
      if (!may_fail) throw;
    }
    while (const Frame* frame = decoder_->receive()) {
      if (!accept(*frame)) return false;
    }
    return true;
  }

  bool accept(const Frame& frame) {
    const auto packet = std::min(static_cast<std::size_t>(frame.tag), index_.packets.size() - 1);
    const std::int32_t rank = index_.packets[packet].rank;
    if (rank < index_.packets[run_.first_packet].rank) return true;
    if (due_.empty() || due_.begin()->first != rank) {
      damage_ = {due_.empty() ? packet : due_.begin()->second,
                 "the decoder does not give it at the place that its time has."};
    } else if (frame.is_damaged) {
      damage_ = {packet, kPartIsMissing};
    }
    if (damage_) return false;
    due_.erase(due_.begin());
    if (const std::int32_t picture = picture_of(index_, run_, packet); picture >= 0) {
      is_taking_ = true;
      take_(picture, {frame, *decoder_});
      is_taking_ = false;
    }
    return true;
  }

  PacketReader& reader_;
  const VideoIndex& index_;
  const Run& run_;
  const TakeFrame& take_;
  Decoder* decoder_ = nullptr;
  std::size_t packet_ = 0;
  /// The ranks and numbers of the packets whose frames are still to come.
  std::set<std::pair<std::int32_t, std::size_t>> due_;
  bool is_taking_ = false;
  std::optional<Damage> damage_;
};

void decode_timed_run(PacketReader& reader, Run run, const TakeFrame& take) {
  const std::optional<Damage> damage = TimedRun(reader, run, take).decode(true);
  if (!damage) return;
  // An encoder may have broken the rules for entries, or for frames that nothing refers to.
  const VideoIndex& index = reader.index();
  if (run.first_packet > 0)
    run.first_packet =
        entry_for(reader, run.first_packet - 1, index.packets[run.first_packet].rank);
  // And FFmpeg 5 loses the frames that it holds back, if a leading one is among them at the end.
  constexpr std::size_t kMorePackets = 32;
  run.last_packet = std::min(run.last_packet + kMorePackets, index.packets.size() - 1);
  if (!TimedRun(reader, run, take).decode(false)) return;
  const auto rank_of = [&](const VideoIndex::FrameEntry& frame) {
    return index.packets[frame.packet].rank;
  };
  const auto frame =
      std::ranges::lower_bound(index.frames, index.packets[damage->packet].rank, {}, rank_of);
  refuse_frame(std::min<std::size_t>(frame - index.frames.begin(), index.frames.size() - 1),
               damage->cause);
}

/// For an index that was made by decoding: it knows each frame by its hash. False if one is missed.
bool decode_hashed_run(PacketReader& reader, const Run& run, const TakeFrame& take) {
  // MPEG-4's packed B-frames come out a packet late.
  constexpr std::size_t kMorePackets = 2;
  const VideoIndex& index = reader.index();
  KeptDecoder& kept = KeptDecoder::of_thread();
  Decoder& decoder = kept.start(index, run.first_packet);
  kept.retire();
  const std::size_t end = std::min(run.last_packet + 1 + kMorePackets, index.packets.size());
  std::size_t found = 0;
  const auto attempt = [](const auto& step) {
    try {
      step();
    } catch (const SampleError&) {  // NOLINT(bugprone-empty-catch): the hashes tell if it mattered
    }
  };
  for (std::size_t number = run.first_packet; number <= end; ++number) {
    attempt([&] {
      decoder.send(number < end ? reader.read(number) : Packet(),
                   static_cast<std::int64_t>(number));
    });
    for (;;) {
      const Frame* frame = nullptr;
      attempt([&] { frame = decoder.receive(); });
      if (frame == nullptr) break;
      const VideoIndex::FrameEntry& next = index.frames[run.frames[found]];
      if (frame->tag != next.packet || frame->is_damaged || hash_of(*frame) != next.hash) continue;
      take(run.first_picture + found, {*frame, decoder});
      if (++found == run.frames.size()) return true;
    }
  }
  return false;
}

void decode_from_start(PacketReader& reader, Wanted wanted, std::size_t picture,
                       const TakeFrame& take) {
  decode_plainly(reader, [&](std::size_t number, const Frame& frame, Decoder& decoder) {
    if (number == wanted[picture]) take(picture++, {frame, decoder});
    return picture < wanted.size();
  });
  if (picture < wanted.size()) refuse_frame(wanted[picture], "the file has changed.");
}

}  // namespace

void check_size(const VideoIndex& index, std::size_t number, const Frame& frame) {
  const Size size = frame.format.size;
  if (size == index.format.size) return;
  pinfeed::detail::fail<SampleError>(
      "frame {} has {} x {} pixels, but the first has {} x {}.\n  Cut the video where its size "
      "changes, or encode it at one size.",
      number, size.width, size.height, index.format.size.width, index.format.size.height);
}

void decode_frames(const Input& input, const VideoIndex& index, Wanted wanted,
                   const TakeFrame& take) {
  const TakeFrame take_checked = [&](std::size_t picture, const DecodedFrame& decoded) {
    check_size(index, wanted[picture], decoded.frame);
    take(picture, decoded);
  };
  PacketReader reader(input, index);
  for (const Run& run : runs_for(reader, wanted)) {
    if (!index.is_by_decoding) {
      decode_timed_run(reader, run, take_checked);
    } else if (!decode_hashed_run(reader, run, take_checked)) {
      return decode_from_start(reader, wanted, run.first_picture, take_checked);
    }
  }
}

Picture DecodedFrame::to_rgb(Rect area, Scratch<Pixel>& memory) const {
  const Size size = frame.format.size;
  const Rect held = from_even_corner(area);
  const Picture picture{memory.take(vision::detail::pixel_count(size_of_rect(held))), held.width,
                        held, size};
  if (frame.format.has_matrix()) {
    for (int y = held.y; y < held.y + held.height; ++y)
      convert_row(frame.planes.from(held.x, y), frame.format.matrix, held.width,
                  picture.at(held.x, y));
    return picture;
  }
  thread_local Scratch<std::uint8_t> triples;
  const int stride_bytes = (size.width * 3 + 127) / 64 * 64;
  std::uint8_t* rgb = triples.take(std::size_t{1} * stride_bytes * (size.height + 1));
  decoder.convert(rgb, stride_bytes);
  for (int y = held.y; y < held.y + held.height; ++y) {
    const std::uint8_t* row = rgb + std::ptrdiff_t{y} * stride_bytes;
    for (std::ptrdiff_t x = held.x; x < held.x + held.width; ++x)
      *picture.at(static_cast<int>(x), y) = vision::detail::load<Pixel>(row + 3 * x) & 0xffffff;
  }
  return picture;
}

}  // namespace pinfeed::video::detail
