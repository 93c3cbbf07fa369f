#include "decode/jpeg/jpeg_bits.hpp"

#include <algorithm>

namespace pinfeed::vision::detail {

void JpegScanBuffer::top_up() {
  const auto kept = static_cast<std::size_t>(end_ - bits_.next_);
  std::memmove(bytes_.data(), bits_.next_, kept);
  bits_.next_ = bytes_.data();
  end_ = bytes_.data() + kept;
  while (!at_marker_ && end_ - bytes_.data() < kFillBytes) {
    const auto room = static_cast<std::size_t>(kFillBytes - (end_ - bytes_.data()));
    const std::size_t most = std::min(room, rest_.size());
    const auto* ff = static_cast<const std::uint8_t*>(std::memchr(rest_.data(), 0xff, most));
    const std::size_t plain = ff == nullptr ? most : static_cast<std::size_t>(ff - rest_.data());
    end_ = std::copy_n(rest_.data(), plain, end_);
    rest_ = rest_.subspan(plain);
    if (plain == room) return;
    at_marker_ = rest_.size() < 2 || rest_[1] != 0;
    if (at_marker_) return;
    *end_++ = 0xff;
    rest_ = rest_.subspan(2);
  }
}

bool JpegScanBuffer::pass_restart_marker() {
  until_restart_ = restart_interval_;
  if (!at_marker_) top_up();
  if (!at_marker_ || unread_bits() >= 8) return false;
  while (!rest_.empty() && rest_[0] == 0xff) rest_ = rest_.subspan(1);
  if (rest_.empty() || rest_[0] != 0xd0 + restarts_++ % 8) return false;
  rest_ = rest_.subspan(1);
  at_marker_ = false;
  end_ = bytes_.data();
  bits_ = JpegBits(bytes_.data());
  return true;
}

}  // namespace pinfeed::vision::detail
