#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include <pinfeed/dtype.hpp>
#include <pinfeed/rng.hpp>

namespace pinfeed {

namespace detail {
class RowWriter;
class PinnedRegion;
enum class Offload : std::uint8_t { no, yes, rejected };
}  // namespace detail

/// The parts of a worker's time that statistics tell apart.
enum class Phase { other, read, decode, transform };

/// One row of a batch, as a data set writes it. Valid during the call that it is passed to.
/// A field that is never asked for is zero, or empty if its length is variable.
class Sample {
 public:
  /// The field's elements, zero at first. Throws Error for an unknown name or another dtype.
  template <class T>
  std::span<T> field(std::string_view name) {
    return as<T>(typed(name, dtype_of<T>));
  }

  /// Makes a variable-length field `length` long, and returns its elements, all zero.
  template <class T>
  std::span<T> field(std::string_view name, std::size_t length) {
    return as<T>(typed(name, dtype_of<T>, length));
  }

  /// As field(), for any dtype and without the cost of zeroing: write every byte.
  /// Variable-length memory is aligned to 64 bytes, on the host and on the device.
  std::span<std::byte> bytes(std::string_view name);
  std::span<std::byte> bytes(std::string_view name, std::size_t length);

  /// Draws that depend only on the seed, the epoch and this row's place in the epoch's order.
  Rng& rng() noexcept { return rng_; }
  std::int64_t epoch() const noexcept { return epoch_; }

  /// Whether to leave heavy work, such as decoding, to the device stage. The result must not
  /// depend on it. False on the CPU, with Decode::cpu, and for a row that the stage rejected.
  bool should_offload() const noexcept { return offload_ == detail::Offload::yes; }
  /// Whether a device stage has sent this row back.
  bool was_rejected() const noexcept { return offload_ == detail::Offload::rejected; }

  /// Counts the time from now on towards `phase` in the loader's statistics.
  void begin(Phase phase) noexcept;

 private:
  friend class detail::RowWriter;
  friend class detail::PinnedRegion;
  Sample(detail::RowWriter& writer, std::size_t row) : writer_(&writer), row_(row) {}

  template <class T>
  static std::span<T> as(std::span<std::byte> bytes) {
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
  std::span<std::byte> typed(std::string_view name, DType dtype);
  std::span<std::byte> typed(std::string_view name, DType dtype, std::size_t length);

  detail::RowWriter* writer_;
  std::size_t row_;
  Rng rng_;
  std::int64_t epoch_ = 0;
  detail::Offload offload_ = detail::Offload::no;
};

}  // namespace pinfeed
