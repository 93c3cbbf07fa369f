#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include <pinfeed/sampler.hpp>

// A block shuffle whose lanes are automatic gets them from its loader. Both functions return any
// other sampler as it is.

namespace pinfeed::detail {

/// The lanes for a run's first start.
std::shared_ptr<Sampler> with_chosen_lanes(std::shared_ptr<Sampler> sampler,
                                           std::size_t dataset_size, std::size_t world_size);

/// The lanes of the sampler that a state was saved with, from its name.
std::shared_ptr<Sampler> with_saved_lanes(std::shared_ptr<Sampler> sampler,
                                          std::string_view saved_name);

}  // namespace pinfeed::detail
