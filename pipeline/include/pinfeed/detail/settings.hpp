#pragma once

#include <pinfeed/options.hpp>

namespace pinfeed::detail {

/// The most batches that a loader puts in flight while prefetch_batches is at its default.
inline constexpr std::size_t kDeepestDefaultPrefetch = 16;

/// The most workers that `automatic` starts: the usable cores, shared among the node's ranks.
int automatic_worker_count();

/// Checks the options, and replaces all that is automatic but `decode` with a value.
LoaderOptions settle_options(LoaderOptions options);

}  // namespace pinfeed::detail
