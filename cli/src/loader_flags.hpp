#pragma once

#include <cstdint>

#include <pinfeed/options.hpp>

#include "flags.hpp"

namespace pinfeed::cli {

/// The flags of every command that runs a loader. Change a default before declare().
struct LoaderFlags {
  LoaderOptions options{.batch_size = 256, .device = "auto"};
  std::int64_t epochs = 1;

  void declare(Flags& flags);
};

}  // namespace pinfeed::cli
