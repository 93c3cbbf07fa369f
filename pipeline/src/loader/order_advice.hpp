#pragma once

#include <cstddef>

#include <pinfeed/dataset.hpp>
#include <pinfeed/sampler.hpp>

namespace pinfeed::detail {

/// Logs what makes an order a poor fit for these ranks, or for the place where the data lies.
void advise_on_order(const Sampler& sampler, const AnyDataset& dataset, std::size_t world_size);

}  // namespace pinfeed::detail
