#pragma once

namespace pinfeed::cli {

/// The pinfeed command. Returns its exit code: 0 done, 1 failed, 2 wrong usage.
int run(int argc, const char* const* argv);

}  // namespace pinfeed::cli
