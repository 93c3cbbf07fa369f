#include "index/plain_decode.hpp"

#include <pinfeed/detail/messages.hpp>

namespace pinfeed::video::detail {

void refuse_frame(std::size_t number, std::string_view cause) {
  pinfeed::detail::fail<SampleError>("frame {} is damaged: {}", number, cause);
}

void decode_plainly(PacketReader& reader,
                    const std::function<bool(std::size_t, const Frame&, Decoder&)>& take) {
  const VideoIndex& index = reader.index();
  const std::unique_ptr<Decoder> decoder = ffmpeg().decoder(index.track);
  std::size_t frames = 0;
  // A recording may begin between key frames. What comes before the first is no damage.
  bool has_begun = false;
  const auto attempt = [&](const auto& step) {
    try {
      step();
    } catch (const SampleError& error) {
      if (has_begun) refuse_frame(frames, error.what());
    }
  };
  for (std::size_t number = 0; number <= index.packets.size(); ++number) {
    const bool is_end = number == index.packets.size();
    has_begun = has_begun || is_end || index.packets[number].is_key;
    attempt([&] {
      decoder->send(is_end ? Packet() : reader.read(number), static_cast<std::int64_t>(number));
    });
    for (;;) {
      const Frame* frame = nullptr;
      attempt([&] { frame = decoder->receive(); });
      if (frame == nullptr) break;
      if (frame->is_damaged) refuse_frame(frames, kPartIsMissing);
      has_begun = true;
      if (!take(frames++, *frame, *decoder)) return;
    }
  }
}

}  // namespace pinfeed::video::detail
