#pragma once

namespace pinfeed::vision::detail {

/// From now on, this process inflates each PNG that defer or offload is about to leave encoded.
/// That finds all damage, and takes many times as long as the usual check.
void begin_full_png_checks() noexcept;
/// Returns whether they have found any.
bool end_full_png_checks() noexcept;

}  // namespace pinfeed::vision::detail
