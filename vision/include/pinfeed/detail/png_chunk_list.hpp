#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace pinfeed::vision::detail {

struct ListedPngChunk {
  std::string_view name;
  std::size_t data_at;
  std::size_t data_bytes;
};

/// The whole chunks up to IEND. Of a run of IDAT chunks, only the last is listed.
std::vector<ListedPngChunk> list_png_chunks(std::string_view file);

}  // namespace pinfeed::vision::detail
