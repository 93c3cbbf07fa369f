#include "decode/runs.hpp"

#include <algorithm>

#include <pinfeed/error.hpp>

#include "index/plain_decode.hpp"

namespace pinfeed::video::detail {
namespace {

bool may_be_entry(const VideoIndex::PacketEntry& entry, std::int32_t rank) {
  return entry.is_key && entry.rank >= 0 && entry.rank <= rank;
}

/// It looks no further back than `floor`, and returns that if it finds none.
std::size_t entry_after(PacketReader& reader, std::size_t floor, std::size_t packet,
                        std::int32_t rank) {
  for (; packet > floor; --packet) {
    const VideoIndex::PacketEntry& entry = reader.index().packets[packet];
    if (!may_be_entry(entry, rank)) continue;
    if (!entry.is_unread) break;
    const Bytes data = reader.read(packet).data;
    if (reader.bitstream().facts(data).is_entry) break;
  }
  return std::max(packet, floor);
}

}  // namespace

std::size_t entry_for(PacketReader& reader, std::size_t packet, std::int32_t rank) {
  return entry_after(reader, 0, packet, rank);
}

std::vector<Run> runs_for(PacketReader& reader, Wanted wanted) {
  const VideoIndex& index = reader.index();
  std::vector<Run> runs;
  for (std::size_t picture = 0; picture < wanted.size(); ++picture) {
    const std::size_t packet = index.frames[wanted[picture]].packet;
    const std::size_t floor = runs.empty() ? 0 : runs.back().last_packet;
    std::size_t entry = 0;
    try {
      entry = entry_after(reader, floor, packet, index.packets[packet].rank);
    } catch (const SampleError& error) {
      refuse_frame(wanted[picture], error.what());
    }
    if (runs.empty() || entry > floor) runs.push_back({entry, packet, {}, picture});
    Run& run = runs.back();
    run.first_packet = std::min(run.first_packet, packet);
    run.last_packet = std::max(run.last_packet, packet);
    run.frames = wanted.subspan(run.first_picture, picture + 1 - run.first_picture);
  }
  return runs;
}

std::int32_t picture_of(const VideoIndex& index, const Run& run, std::size_t packet) {
  const auto rank_of = [&](std::uint32_t frame) {
    return index.packets[index.frames[frame].packet].rank;
  };
  const auto found = std::ranges::lower_bound(run.frames, index.packets[packet].rank, {}, rank_of);
  if (found == run.frames.end() || index.frames[*found].packet != packet) return -1;
  return static_cast<std::int32_t>(run.first_picture + (found - run.frames.begin()));
}

bool for_each_packet(PacketReader& reader, const Run& run, bool skips,
                     const std::function<bool(const RunPacket&)>& visit) {
  const VideoIndex& index = reader.index();
  for (std::size_t number = run.first_packet; number <= run.last_packet; ++number) {
    RunPacket next{.number = number,
                   .packet = reader.read(number),
                   .picture = picture_of(index, run, number),
                   .is_leading = index.packets[number].rank < index.packets[run.first_packet].rank};
    next.facts = reader.bitstream().facts(next.packet.data);
    // Its frame is not taken, but it must be seen to be whole.
    next.packet.is_hidden = false;
    // In H.264, later frames count on a leading one even if they use none of its pixels.
    const bool is_unused =
        next.facts.is_disposable || (next.is_leading && index.track.codec != Codec::h264);
    if (skips && is_unused && next.picture < 0 && next.packet.extradata.empty()) continue;
    if (!visit(next)) return false;
  }
  return true;
}

}  // namespace pinfeed::video::detail
