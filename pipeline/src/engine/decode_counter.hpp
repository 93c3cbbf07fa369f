#pragma once

#include <array>
#include <utility>

#include <pinfeed/detail/messages.hpp>

#include "engine/recorder.hpp"

namespace pinfeed::detail {

/// Adds up where the delivered images were decoded, and says once for each reason that it sends
/// many of them to the CPU.
class DecodeCounter {
 public:
  void add(const DecodeCounts& batch, Recorder& recorder) {
    DecodeCounts sum;
    std::size_t total = 0;
    recorder.update([&](LoaderStats& stats) {
      for (const auto& [name, count] : kDecodeCounts) total += stats.decoded.*count += batch.*count;
      sum = stats.decoded;
    });
    for (auto& [count, reason] : unsaid_) {
      if (reason == nullptr || sum.*count < kFewImages || sum.*count < total / kOneIn) continue;
      report(LogLevel::warning,
             "{} of the first {} images were decoded on the CPU, which is far slower, because {}",
             sum.*count, total, std::exchange(reason, nullptr));
    }
  }

 private:
  static constexpr std::size_t kFewImages = 64;
  /// A worker takes some 30 times as long over such an image, so this share halves its rate.
  static constexpr std::size_t kOneIn = 30;

  std::array<std::pair<std::size_t DecodeCounts::*, const char*>, 4> unsaid_{
      {{&DecodeCounts::format,
        "they are neither grey or YCbCr baseline JPEGs nor PNGs without interlacing or frequent "
        "flushes. If training waits, convert them."},
       {&DecodeCounts::progressive,
        "they are progressive JPEGs. If training waits, jpegtran makes them baseline without "
        "loss."},
       {&DecodeCounts::chain,
        "the transform has a step that the GPU cannot run, such as a function of your own."},
       {&DecodeCounts::rejected,
        "they are damaged, or PNGs of very many tiny blocks. To look at the files, run pinfeed "
        "check."}}};
};

}  // namespace pinfeed::detail
