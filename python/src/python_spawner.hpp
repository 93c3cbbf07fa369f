#pragma once

#include <memory>

#include <pinfeed/detail/spawner.hpp>

#include "bindings.hpp"

namespace pinfeed::python {

/// Of a launcher from loader/spawning.py, which must outlive every call but reap(). It is used and
/// destroyed with or without the GIL.
std::shared_ptr<detail::Spawner> spawner_of(nb::handle launcher);

}  // namespace pinfeed::python
