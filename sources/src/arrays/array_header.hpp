#pragma once

#include <cstddef>
#include <string_view>

#include <pinfeed/schema.hpp>

namespace pinfeed::sources {

/// NumPy's own limit.
inline constexpr std::size_t kMostDimensions = 64;

struct ArrayHeader {
  DType dtype = DType::uint8;
  Shape shape{};
  bool is_big_endian = false;
  bool is_fortran_order = false;
  std::size_t data_offset = 0;
};

// In all of these, `start` is the file's first bytes and `file` its name, for messages.

bool is_npy(std::string_view start) noexcept;
/// The length of everything before the data, from the first 12 bytes.
std::size_t npy_header_bytes(std::string_view start, std::string_view file);
/// `start` holds the whole header.
ArrayHeader parse_npy_header(std::string_view start, std::string_view file);

bool is_idx(std::string_view start) noexcept;
std::size_t idx_header_bytes(std::string_view start) noexcept;
ArrayHeader parse_idx_header(std::string_view start);

}  // namespace pinfeed::sources
