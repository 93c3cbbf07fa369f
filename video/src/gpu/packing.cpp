#include "gpu/packing.hpp"

#include <algorithm>
#include <utility>

#include <pinfeed/error.hpp>

namespace pinfeed::video::detail {

bool suits_hardware(const VideoIndex& index, const Abilities& abilities) {
  const FrameFormat& format = index.format;
  return !index.is_by_decoding && format.has_matrix() && format.size.width % 2 == 0 &&
         abilities.covers(index.track.codec, format.size);
}

bool pack_clip(const Input& input, const VideoIndex& index, Wanted wanted, PackedClip& clip) {
  // More would crowd the ring.
  constexpr std::size_t kMostBytes = std::size_t{32} << 20;
  clip.packets.clear();
  clip.data.clear();
  PacketReader reader(input, index);
  bool starts_run = true;
  const auto pack = [&](const RunPacket& next) {
    const VideoIndex::PacketEntry& entry = index.packets[next.number];
    const Bytes own = next.facts.sequence_header;
    const Bytes header = own.empty() && starts_run ? reader.bitstream().sequence_header() : own;
    // Another header may have other colours than the index, which are those of the first frame.
    const bool is_like_first =
        header.empty() ? !starts_run : std::ranges::equal(header, index.sequence_header);
    // NVIDIA's parser hands the ranks out in order, so a frame that it dropped would shift them.
    if (entry.settings != 0 || !is_like_first || next.is_leading) return false;
    if (starts_run && next.facts.is_recovery_point) return false;
    if (reader.bitstream().has_hole(next.packet.data) || Bitstream::ends_in_zeros(next.packet.data))
      return false;
    const std::size_t at = clip.data.size();
    if (at + next.packet.data.size() > kMostBytes ||
        !reader.bitstream().append_plain(next.packet.data, starts_run, clip.data))
      return false;
    clip.packets.push_back({static_cast<std::uint32_t>(at),
                            static_cast<std::uint32_t>(clip.data.size() - at), entry.rank,
                            next.picture, std::exchange(starts_run, false)});
    return true;
  };
  try {
    return std::ranges::all_of(runs_for(reader, wanted), [&](const Run& run) {
      starts_run = true;
      return for_each_packet(reader, run, true, pack);
    });
  } catch (const SampleError&) {
    return false;
  }
}

}  // namespace pinfeed::video::detail
