#pragma once

#include <pinfeed/options.hpp>

namespace pinfeed::detail {

/// The most workers that `automatic` starts: the usable cores, shared among the node's ranks.
int automatic_worker_count();

/// Checks the options, and replaces all that is automatic but `decode` with a value.
LoaderOptions settle_options(LoaderOptions options);

}  // namespace pinfeed::detail
