#pragma once

#include <cstddef>
#include <string_view>

namespace pinfeed::vision::detail {

/// The place behind the first run of IDAT chunks. Throws SampleError if there is none.
std::size_t find_png_stream_end(std::string_view file);

/// From now on, this process inflates each PNG that defer or offload is about to leave encoded.
/// That finds all damage, and takes many times as long as the usual check.
void begin_full_png_checks() noexcept;
/// Returns whether they have found any.
bool end_full_png_checks() noexcept;

}  // namespace pinfeed::vision::detail
