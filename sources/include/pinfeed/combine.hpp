#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <pinfeed/dataset.hpp>

// Data sets made of others. Each passes on all optional members, and numbers its samples from 0.

namespace pinfeed {

/// The samples at `indices`, in that order. An index may occur more than once. Like every data set
/// in this header, the result numbers its samples from 0, and a batch's `index` holds those
/// numbers.
AnyDataset subset(AnyDataset dataset, std::vector<std::size_t> indices);

/// One after the other. Their fields and the names of their device stages must be equal, which is
/// checked when a loader asks for them. Labels are kept. Throws Error if the data sets give one
/// label to different classes, or different labels to one class.
AnyDataset concatenate(std::vector<AnyDataset> datasets);

/// Deals every sample into one of the parts, whose `fractions` sum to 1. Which one depends only on
/// the size, the fractions and the seed, so two views of the same files are split alike.
std::vector<AnyDataset> random_split(const AnyDataset& dataset,
                                     const std::vector<double>& fractions, std::uint64_t seed = 0);

/// Runs `stage` after the data set's own.
AnyDataset with_stage(AnyDataset dataset, DeviceStage stage);

}  // namespace pinfeed
