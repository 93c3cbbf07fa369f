#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include <pinfeed/rng.hpp>

namespace pinfeed::detail {

static_assert(std::endian::native == std::endian::little,
              "fingerprints, saved indexes and arrays are read as little endian");

/// A hash against accidents, not against forgery. Resume states and saved indexes hold its values,
/// so they must never change.
class Fingerprint {
 public:
  Fingerprint& add(std::uint64_t number) noexcept {
    state_ = (state_ ^ number) * 0x9e3779b97f4a7c15;
    state_ ^= state_ >> 29;
    return *this;
  }

  Fingerprint& add(std::string_view bytes) noexcept {
    add(bytes.size());
    std::uint64_t word = 0;
    for (; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
      std::memcpy(&word, bytes.data(), sizeof word);
      add(word);
    }
    word = 0;
    if (!bytes.empty()) std::memcpy(&word, bytes.data(), bytes.size());
    return add(word);
  }

  template <class T>
  Fingerprint& add(const std::vector<T>& values) noexcept {
    add(values.size());
    for (const T& value : values) add(value);
    return *this;
  }

  std::uint64_t value() const noexcept { return Rng(state_)(); }

 private:
  std::uint64_t state_ = 1;
};

}  // namespace pinfeed::detail
