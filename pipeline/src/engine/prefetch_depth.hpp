#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

namespace pinfeed::detail {

/// How many batches to keep ready on a device. It falls when memory is short, and rises again after
/// a while. Each failed rise doubles that while, since running out of memory is slow.
class PrefetchDepth {
 public:
  explicit PrefetchDepth(std::size_t wanted) : wanted_(wanted), depth_(wanted), lowest_(wanted) {}

  /// Zero launches a batch only when the consumer waits for it.
  std::size_t get() const noexcept { return depth_; }
  bool is_lowered() const noexcept { return depth_ < wanted_; }

  /// Memory ran out with `others` batches holding some. Returns whether this is a new low.
  bool lower(std::size_t others) noexcept {
    depth_ = std::min(others, depth_ - std::min<std::size_t>(depth_, 1));
    launches_ = 0;
    if (std::exchange(has_risen_, false)) patience_ = std::min(2 * patience_, kLongestPatience);
    if (depth_ >= lowest_) return false;
    lowest_ = depth_;
    return true;
  }

  /// Does nothing once memory has been short.
  void want(std::size_t depth) noexcept {
    if (lowest_ == wanted_) wanted_ = depth_ = lowest_ = depth;
  }

  void note_launch() noexcept {
    if (!is_lowered() || ++launches_ < patience_) return;
    launches_ = 0;
    ++depth_;
    has_risen_ = true;
  }

 private:
  static constexpr std::size_t kLongestPatience = 4096;

  std::size_t wanted_;
  std::size_t depth_;
  std::size_t lowest_;
  std::size_t launches_ = 0;
  std::size_t patience_ = 16;
  bool has_risen_ = false;
};

}  // namespace pinfeed::detail
