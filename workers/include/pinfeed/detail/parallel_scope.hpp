#pragma once

#include <functional>

namespace pinfeed::detail {

/// Runs `work` in a oneTBB arena of `threads` threads, or for 0 of one for each usable core. They
/// are joined before it returns. oneTBB's own threads would ignore a CPU quota, and would still be
/// starting or spinning, perhaps with a lock held, when the loader forks next.
void run_in_parallel_scope(int threads, const std::function<void()>& work);

}  // namespace pinfeed::detail
