#pragma once

#include <memory>

#include <pinfeed/dataset.hpp>

#include "clips/clip_block.hpp"
#include "clips/clip_stage.hpp"
#include "clips/frame_choice.hpp"
#include "datasets/recipe.hpp"
#include "decode/cpu_decode.hpp"
#include "index/video.hpp"

namespace pinfeed::video::detail {

using vision::detail::Recipe;

/// Turns frames of a video into the fields of a sample, as an ImagePipeline does an image. The
/// steps draw once for all frames.
class ClipPipeline {
 public:
  ClipPipeline(std::vector<vision::Transform> views, int frames);

  void prepare(const LoaderInfo& loader);
  Schema schema() const;
  std::vector<DeviceStage> device_stages() const;
  /// Throws a SampleError that gives the cause, but not the file's name.
  void load(const Video& video, const FrameChoice& choice, Sample& out) const;

 private:
  class Loading;

  bool uses_stage() const;

  Recipe recipe_;
  ClipFields fields_;
  int frames_;
  bool on_gpu_ = false;
  Abilities abilities_;
  /// Workers do not touch it.
  std::shared_ptr<Hardware> hardware_;
  std::shared_ptr<SpareShare> share_;
};

/// Decodes and transforms on this thread. Each of `tensors` holds all frames of one view.
void render_clip(const Recipe& recipe, const Video& video, const FrameChoice& choice, Rng rng,
                 std::span<const std::span<std::byte>> tensors, Sample* clock = nullptr);

}  // namespace pinfeed::video::detail
