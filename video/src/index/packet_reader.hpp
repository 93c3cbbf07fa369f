#pragma once

#include <optional>

#include "index/bitstream.hpp"
#include "index/video_index.hpp"

namespace pinfeed::video::detail {

/// Reads any packet of an indexed video. Those of a scattered one are cheap only in rising order.
class PacketReader {
 public:
  PacketReader(const Input& input, const VideoIndex& index) : input_(input), index_(index) {}

  const VideoIndex& index() const { return index_; }
  /// Valid until the next call. Throws SampleError.
  Packet read(std::size_t number);
  /// For the packet that was read last.
  const Bitstream& bitstream() const { return *bitstream_; }

 private:
  Bytes read_in_place(const VideoIndex::PacketEntry& entry);
  Bytes demux_up_to(std::size_t number);

  const Input& input_;
  const VideoIndex& index_;
  std::vector<std::byte> buffer_;
  std::unique_ptr<Demuxer> demuxer_;
  std::size_t demuxed_ = 0;
  std::optional<std::size_t> last_;
  Bytes data_;
  std::optional<Bitstream> bitstream_;
  std::uint32_t settings_ = 0;
};

}  // namespace pinfeed::video::detail
