#include "index/packet_reader.hpp"

#include <pinfeed/error.hpp>

namespace pinfeed::video::detail {

Packet PacketReader::read(std::size_t number) {
  const VideoIndex::PacketEntry& entry = index_.packets[number];
  if (last_ != number) {
    last_.reset();
    data_ = index_.is_scattered ? demux_up_to(number) : read_in_place(entry);
    last_ = number;
  }
  const Bytes extradata = index_.extradata[entry.settings];
  if (!bitstream_ || settings_ != entry.settings) bitstream_.emplace(index_.track.codec, extradata);
  settings_ = entry.settings;
  const bool are_settings_new =
      entry.settings != (number > 0 ? index_.packets[number - 1].settings : 0);
  return {.data = data_,
          .is_key = entry.is_key,
          .is_hidden = entry.is_hidden,
          .extradata = are_settings_new ? extradata : Bytes()};
}

Bytes PacketReader::read_in_place(const VideoIndex::PacketEntry& entry) {
  if (static_cast<std::uint64_t>(entry.position) + entry.size_bytes > input_.size_bytes())
    throw SampleError("the file ends before its data.");
  buffer_.resize(std::max<std::size_t>(buffer_.size(), entry.size_bytes));
  const std::span data(buffer_.data(), entry.size_bytes);
  input_.read(entry.position, data);
  return data;
}

Bytes PacketReader::demux_up_to(std::size_t number) {
  if (!demuxer_ || number < demuxed_) {
    demuxer_ = ffmpeg().demuxer(input_);
    demuxed_ = 0;
  }
  for (;;) {
    const std::optional<Packet> packet = demuxer_->next(true);
    if (!packet) throw SampleError("the file ends before its data.");
    if (demuxed_++ == number) return packet->data;
  }
}

}  // namespace pinfeed::video::detail
