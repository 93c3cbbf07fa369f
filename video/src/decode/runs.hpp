#pragma once

#include <functional>
#include <span>
#include <vector>

#include "index/packet_reader.hpp"

namespace pinfeed::video::detail {

/// Frame numbers that rise, without repeats. A frame's place among them is its *picture*.
using Wanted = std::span<const std::uint32_t>;

/// Packets that a decoder takes in one go, from an entry up to the last that some frames need.
struct Run {
  std::size_t first_packet = 0;
  std::size_t last_packet = 0;
  /// These frames, which are a part of all that are wanted.
  Wanted frames{};
  std::size_t first_picture = 0;
};

/// The last packet up to `packet` from which decoding gives the frame of that rank.
std::size_t entry_for(PacketReader& reader, std::size_t packet, std::int32_t rank);

std::vector<Run> runs_for(PacketReader& reader, Wanted wanted);

struct RunPacket {
  std::size_t number = 0;
  Packet packet{};
  PacketFacts facts{};
  /// -1 if its frame is not wanted.
  std::int32_t picture = -1;
  /// Its frame is shown before the entry's, and may refer to frames from before the run.
  bool is_leading = false;
};

/// Visits the packets of a run, until `visit` returns false. With `skips`, it leaves out unwanted
/// ones that nothing refers to. For an index that was not made by decoding. Throws SampleError for
/// a packet that cannot be read.
bool for_each_packet(PacketReader& reader, const Run& run, bool skips,
                     const std::function<bool(const RunPacket&)>& visit);

/// The picture that this packet gives in the run, or -1.
std::int32_t picture_of(const VideoIndex& index, const Run& run, std::size_t packet);

}  // namespace pinfeed::video::detail
