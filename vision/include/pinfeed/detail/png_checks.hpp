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

/// Defer and offload inflate each PNG once, to find damage. After this call, the processes that
/// are forked share which files have passed, so that an epoch's new workers do not start anew.
void share_png_checks();
/// For tests: those that this process has made, with those of its parent before the fork.
std::size_t count_png_checks() noexcept;

}  // namespace pinfeed::vision::detail
