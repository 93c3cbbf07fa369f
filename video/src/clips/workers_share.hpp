#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "program/geometry.hpp"

namespace pinfeed::video::detail {

/// Chooses the clips that one worker decodes, of those that it could leave to the GPU.
///
/// A worker takes clips while it is far ahead of delivery. That slows the workers until their lead
/// has shrunk, so they and the GPU's decoders all stay busy, whatever their speeds. Those decoders
/// take nearly as long for any frame, so the cheapest videos go to the workers first.
class WorkersShare {
 public:
  /// `lead` is run_lead(), and `chance` a uniform draw that decides among videos that are alike.
  bool takes(vision::Size size, double bytes_a_frame, double lead, double chance) {
    // The batches before that hold what the GPU's decoders work on, and what they do next.
    constexpr double kLeastLead = 0.4;
    constexpr double kLeadForAll = 0.9;
    const double cost = cost_against_gpu(size, bytes_a_frame) * (1 + chance / 16);
    recent_[count_++ % recent_.size()] = cost;
    const std::span seen(recent_.data(), std::min(count_, recent_.size()));
    const auto cheaper = std::ranges::count_if(seen, [cost](double each) { return each < cost; });
    const double rank = static_cast<double>(cheaper) / static_cast<double>(seen.size());
    return lead > kLeastLead + rank * (kLeadForAll - kLeastLead);
  }

 private:
  /// In no unit. Only the order that it gives counts.
  static double cost_against_gpu(vision::Size size, double bytes_a_frame) {
    // FFmpeg takes about as long for a byte as for this many pixels.
    constexpr double kPixelsForAByte = 80;
    // NVDEC takes as long to start a frame as for this many.
    constexpr double kPixelsForAStart = 500'000;
    const auto pixels = static_cast<double>(vision::detail::pixel_count(size));
    return (pixels + kPixelsForAByte * bytes_a_frame) / (pixels + kPixelsForAStart);
  }

  std::array<double, 32> recent_{};
  std::size_t count_ = 0;
};

}  // namespace pinfeed::video::detail
