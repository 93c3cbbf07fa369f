#include <optional>

#include "arrays/array_header.hpp"

// IDX: two zero bytes, a type, the number of dimensions, and each one's size. All is big endian.

namespace pinfeed::sources {
namespace {

std::optional<DType> idx_dtype(char code) {
  switch (code) {
    case 0x08:
      return DType::uint8;
    case 0x09:
      return DType::int8;
    case 0x0b:
      return DType::int16;
    case 0x0c:
      return DType::int32;
    case 0x0d:
      return DType::float32;
    case 0x0e:
      return DType::float64;
    default:
      return std::nullopt;
  }
}

}  // namespace

bool is_idx(std::string_view start) noexcept {
  return start.size() >= 4 && start[0] == 0 && start[1] == 0 && idx_dtype(start[2]) &&
         static_cast<unsigned char>(start[3]) <= kMostDimensions;
}

std::size_t idx_header_bytes(std::string_view start) noexcept {
  return 4 + std::size_t{4} * static_cast<unsigned char>(start[3]);
}

ArrayHeader parse_idx_header(std::string_view start) {
  ArrayHeader header{.dtype = idx_dtype(start[2]).value_or(DType::uint8),
                     .is_big_endian = true,
                     .data_offset = idx_header_bytes(start)};
  for (std::size_t at = 4; at < header.data_offset; at += 4) {
    std::int64_t size = 0;
    for (const char byte : start.substr(at, 4)) size = size << 8 | static_cast<unsigned char>(byte);
    header.shape.push_back(size);
  }
  return header;
}

}  // namespace pinfeed::sources
