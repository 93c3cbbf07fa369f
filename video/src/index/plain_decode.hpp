#pragma once

#include <functional>

#include "index/packet_reader.hpp"

namespace pinfeed::video::detail {

/// Decodes every packet from the first on, which is what defines a frame's number, until `take`
/// returns false. Each frame's tag is its packet's number. Throws a SampleError that names the
/// first damaged frame.
void decode_plainly(PacketReader& reader,
                    const std::function<bool(std::size_t number, const Frame&, Decoder&)>& take);

[[noreturn]] void refuse_frame(std::size_t number, std::string_view cause);

inline constexpr const char* kPartIsMissing = "a part of it cannot be decoded.";

}  // namespace pinfeed::video::detail
