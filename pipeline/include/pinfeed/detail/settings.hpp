#pragma once

#include <optional>

#include <pinfeed/options.hpp>

namespace pinfeed::detail {

/// The most batches that a loader puts in flight while prefetch_batches is at its default: if each
/// needs a launch of its own, and if they can share one.
inline constexpr std::size_t kDeepestUnsharedPrefetch = 16;
std::size_t deepest_default_prefetch(std::size_t batch_size);

/// The share of one of a node's `ranks`, from the CPUs that it may use, that the machine has, and
/// that torchrun may use if that is the launcher.
int cores_of_rank(int own, int machine, std::optional<int> torchrun, int ranks);

/// The most workers that `automatic` starts: the usable cores, shared among the node's ranks.
int automatic_worker_count();

/// Checks the options, and replaces all that is automatic but `decode` with a value.
LoaderOptions settle_options(LoaderOptions options);

}  // namespace pinfeed::detail
