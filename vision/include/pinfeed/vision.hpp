#pragma once

#include <pinfeed/vision/annotated_images.hpp>
#include <pinfeed/vision/annotations.hpp>
#include <pinfeed/vision/aspect_buckets.hpp>
#include <pinfeed/vision/check.hpp>
#include <pinfeed/vision/image.hpp>
#include <pinfeed/vision/image_folder.hpp>
#include <pinfeed/vision/image_pipeline.hpp>
#include <pinfeed/vision/image_shards.hpp>
#include <pinfeed/vision/mixing.hpp>
#include <pinfeed/vision/transform.hpp>
