#pragma once

#include <endian.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace pinfeed::vision::detail {

/// Reads bits, the highest first, without a branch. It is copied into registers for each MCU.
class JpegBits {
 public:
  /// Ready after a refill().
  static constexpr int kReadyBits = 56;

  explicit JpegBits(const std::uint8_t* bytes) : next_(bytes) {}

  /// The address that it loads from does not depend on the bits skipped since the last call.
  void refill() {
    std::uint64_t word = 0;
    std::memcpy(&word, next_, sizeof(word));
    window_ |= be64toh(word) >> count_;
    next_ += (63 - count_) / 8;
    count_ |= kReadyBits;
  }

  std::uint64_t window() const { return window_; }
  void skip(unsigned bits) {
    window_ <<= bits;
    count_ -= bits;
  }

 private:
  friend class JpegScanBuffer;

  std::uint64_t window_ = 0;
  unsigned count_ = 0;
  const std::uint8_t* next_ = nullptr;
};

/// The next few kilobytes of a scan, up to a marker, without their byte stuffing.
class JpegScanBuffer {
 public:
  JpegScanBuffer(std::span<const std::uint8_t> scan, unsigned restart_interval)
      : rest_(scan), restart_interval_(restart_interval), until_restart_(restart_interval) {}
  JpegScanBuffer(const JpegScanBuffer&) = delete;
  JpegScanBuffer& operator=(const JpegScanBuffer&) = delete;

  /// A reader that can take any one MCU without leaving the buffer.
  JpegBits lend() {
    if (!at_marker_ && end_ - bits_.next_ < kMostMcuBytes) top_up();
    return bits_;
  }

  /// False if the reader went past the data.
  bool take_back(const JpegBits& bits) {
    bits_ = bits;
    return unread_bits() >= 0;
  }

  bool is_at_restart() const { return restart_interval_ != 0 && until_restart_ == 0; }
  /// Before each MCU. False if a restart is due, and padding and its marker do not come next.
  bool start_mcu() {
    if (is_at_restart() && !pass_restart_marker()) return false;
    --until_restart_;
    return true;
  }

  /// What has not been buffered, which includes the marker that ends the scan.
  std::span<const std::uint8_t> rest() const { return rest_; }

 private:
  /// Ten blocks of 64 codes of 16 bits with values of 15, and what a reader loads ahead.
  static constexpr std::ptrdiff_t kMostMcuBytes = 10 * 64 * 31 / 8 + 32;
  static constexpr std::ptrdiff_t kFillBytes = 8192;

  std::ptrdiff_t unread_bits() const { return 8 * (end_ - bits_.next_) + bits_.count_; }
  void top_up();
  bool pass_restart_marker();

  std::span<const std::uint8_t> rest_;
  unsigned restart_interval_;
  unsigned until_restart_;
  unsigned restarts_ = 0;
  bool at_marker_ = false;
  std::array<std::uint8_t, kFillBytes + kMostMcuBytes> bytes_{};
  std::uint8_t* end_ = bytes_.data();
  JpegBits bits_{bytes_.data()};
};

}  // namespace pinfeed::vision::detail
