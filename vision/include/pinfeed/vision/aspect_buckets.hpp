#pragma once

#include <memory>
#include <vector>

#include <pinfeed/sampler.hpp>
#include <pinfeed/vision/annotated_images.hpp>
#include <pinfeed/vision/image_folder.hpp>
#include <pinfeed/vision/image_shards.hpp>

namespace pinfeed::vision {

/// The sizes for ResizeToBucket that kohya's scripts use: each has as many pixels as fit into the
/// area of `resolution`, with sides that are multiples of `step`. A zero for the sides' bounds is a
/// quarter of the resolution, or twice it.
std::vector<Size> aspect_buckets(int resolution = 1024, int step = 64, int min_side = 0,
                                 int max_side = 0);

/// Shuffles so that all ranks' batches of one step have the same nearest bucket, as ResizeToBucket
/// chooses it. Each bucket ends as an epoch does: with a smaller batch, and as drop_last and uneven
/// say. `sizes` has one for each sample, where 0 is unknown.
std::shared_ptr<Sampler> aspect_bucket_sampler(const std::vector<Size>& sizes,
                                               const std::vector<Size>& buckets);

/// The size of each image before its transform, from the headers, which it reads on all cores. It
/// is 0 for one that cannot be read, whose error is left to the loader.
std::vector<Size> image_sizes(const ImageFolder& images);
/// The same for tar shards, whose images it reads whole.
std::vector<Size> image_sizes(const ImageShards& images);
/// The same for images with annotations.
std::vector<Size> image_sizes(const AnnotatedImages& images);

}  // namespace pinfeed::vision
