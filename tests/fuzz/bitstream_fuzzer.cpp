// Looks into a video packet. The first byte names the codec, and the second the extradata's size.
// library: video

#include <algorithm>

#include "index/bitstream.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace video = pinfeed::video::detail;
  if (size < 2) return 0;
  const video::Bytes rest = std::as_bytes(std::span(data + 2, size - 2));
  const std::size_t split = std::min<std::size_t>(data[1], rest.size());
  const video::Bitstream bitstream(static_cast<video::Codec>(data[0] % 5), rest.first(split));
  const video::Bytes header = bitstream.facts(rest.subspan(split)).sequence_header;
  std::vector<std::byte> plain(header.begin(), header.end());
  bitstream.has_hole(rest.subspan(split));
  bitstream.append_plain(rest.subspan(split), true, plain);
  return 0;
}
