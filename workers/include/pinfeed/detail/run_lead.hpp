#pragma once

namespace pinfeed::detail {

/// How far ahead of delivery the calling worker is: the part of the ring's slots whose requests
/// come before its own. It is near 1 if the workers wait for slots, and near 0 if the loader waits
/// for them. On any other thread it is 0.
double run_lead() noexcept;

}  // namespace pinfeed::detail
