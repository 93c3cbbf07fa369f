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

/// From now on, this process inflates each PNG that defer or offload is about to leave encoded.
/// That finds all damage, and takes many times as long as the usual check.
void begin_full_png_checks() noexcept;
/// Returns whether they have found any.
bool end_full_png_checks() noexcept;

}  // namespace pinfeed::vision::detail
