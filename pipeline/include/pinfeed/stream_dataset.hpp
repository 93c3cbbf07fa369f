#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <pinfeed/device_stage.hpp>
#include <pinfeed/error.hpp>
#include <pinfeed/sample.hpp>
#include <pinfeed/schema.hpp>

namespace pinfeed {

/// Which part of a stream a reader is to produce. Every worker of every rank has one.
struct StreamPart {
  std::size_t index = 0;
  std::size_t count = 1;
  std::int64_t epoch = 0;
  /// From the seed and the epoch: the same for every part.
  Rng rng{};
};

/// Reads one part of a stream for one epoch, in one worker.
class StreamReader {
 public:
  virtual ~StreamReader() = default;

  /// Writes the next sample, or returns false at the end.
  virtual bool next(Sample& out) = 0;

  /// The reader's place, asked for after each batch. With an empty text, resuming reads the part
  /// again from its start and drops what was delivered.
  virtual std::string save() const { return {}; }
  /// Goes to a place that save() gave. A reader that overrides save() must override this too.
  virtual void restore(std::string_view saved) {
    if (saved.empty()) return;
    throw Error(
        "the stream's reader has save(), but cannot go back to the saved place.\n  Give it: void "
        "restore(std::string_view) override");
  }
};

/// Samples of unknown number that can only be read in sequence. Each worker makes whole batches
/// from its own part, and the loader takes them in turn.
///
/// To shuffle, use StreamPart::rng in the reader. After a resume with another num_workers, the
/// current epoch keeps its parts and the next one gets the new number. A state that was saved
/// between epochs fits any rank.
struct StreamDataset {
  Schema schema{};
  std::function<std::unique_ptr<StreamReader>(const StreamPart&)> open{};
  std::vector<DeviceStage> device_stages{};
  /// False for a source that cannot be read twice, such as a socket or a queue. After a crash or a
  /// resume it then goes on from where it is, and nothing is read only to be dropped. Its worker
  /// processes also share their offsets in the files that they inherit.
  bool repeatable = true;
  /// Lets Sample::should_offload() be true, so that an ImagePipeline decodes files on the GPU.
  /// Damage that only decoding finds is then an error of the batch, past any `catch` in the reader.
  bool offload = false;
};

}  // namespace pinfeed
