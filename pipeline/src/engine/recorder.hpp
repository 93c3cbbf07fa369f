#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include <pinfeed/stats.hpp>

#include "engine/request.hpp"

namespace pinfeed::detail {

/// The steady clock, which all processes share.
inline std::int64_t now_ns() noexcept {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline double to_seconds(std::int64_t nanoseconds) noexcept {
  return static_cast<double>(nanoseconds) * 1e-9;
}

/// The rows of a timeline. Worker N is first_worker + N, and stage stream N is first_stage + N.
enum class Track : int { consumer = 1, launcher, copy, first_stage, first_worker = 100 };

/// Adds up a loader's statistics and, if a file is named, keeps its timeline. Thread-safe.
class Recorder {
 public:
  /// Throws Error at once if `trace_file` cannot be written.
  explicit Recorder(std::string trace_file);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  /// Writes the timeline.
  ~Recorder();

  template <class Change>
  void update(const Change& change) {
    const std::lock_guard lock(mutex_);
    change(stats_);
  }
  LoaderStats stats() const;

  void add_runs(std::span<const RunTime> runs);
  /// `name` is a literal. `offset` counts from the track.
  void add_span(const char* name, Track track, int offset, std::int64_t start_ns,
                std::int64_t duration_ns);

 private:
  struct Span {
    const char* name;
    int track;
    std::int64_t start_ns;
    std::int64_t duration_ns;
  };

  void separate_gpu_spans();
  void write_timeline() const;

  std::string trace_file_;
  std::int64_t origin_ns_ = now_ns();
  mutable std::mutex mutex_;
  LoaderStats stats_;
  std::vector<Span> spans_;
};

/// Shows a scope in Nsight Systems.
class NvtxRange {
 public:
  explicit NvtxRange(const char* name) noexcept;
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange();  // NOLINT(performance-trivially-destructible): only in a build without CUDA
};

}  // namespace pinfeed::detail
