#include "engine/recorder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include <pinfeed/detail/atomic_file.hpp>
#include <pinfeed/log.hpp>
#include <pinfeed/sample.hpp>

namespace pinfeed::detail {
namespace {

/// About 100 MB of JSON, which Perfetto still opens in a browser.
constexpr std::size_t kMostSpans = 1'000'000;
constexpr int kTimelineVersion = 1;

std::string track_name(int track) {
  const auto offset_from = [&](Track first) { return track - static_cast<int>(first); };
  if (offset_from(Track::first_worker) >= 0) {
    return fmt::format("worker {}", offset_from(Track::first_worker));
  }
  if (offset_from(Track::first_stage) >= 0) {
    return fmt::format("GPU stage stream {}", offset_from(Track::first_stage));
  }
  if (offset_from(Track::copy) == 0) return "GPU copy stream";
  return offset_from(Track::launcher) == 0 ? "launcher" : "consumer";
}

storage::AtomicFile create_timeline(const std::string& path) {
  return storage::AtomicFile(path,
                             {.allow_special = true, .failure = "cannot write the trace {}: {}."});
}

}  // namespace

Recorder::Recorder(std::string trace_file) : trace_file_(std::move(trace_file)) {
  if (!trace_file_.empty()) create_timeline(trace_file_);
}

Recorder::~Recorder() {
  try {
    if (trace_file_.empty()) return;
    separate_gpu_spans();
    write_timeline();
  } catch (const std::exception& error) {
    log(LogLevel::warning, error.what());
  }
}

LoaderStats Recorder::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

void Recorder::add_runs(std::span<const RunTime> runs) {
  update([&](LoaderStats& stats) {
    for (const RunTime& run : runs) {
      const auto seconds_in = [&](Phase phase) {
        return to_seconds(run.phase_ns[static_cast<std::size_t>(phase)]);
      };
      stats.worker_seconds += to_seconds(run.busy_ns);
      stats.read_seconds += seconds_in(Phase::read);
      stats.decode_seconds += seconds_in(Phase::decode);
      stats.transform_seconds += seconds_in(Phase::transform);
    }
  });
  for (const RunTime& run : runs) {
    add_span("load", Track::first_worker, run.worker, run.start_ns, run.busy_ns);
  }
}

void Recorder::add_span(const char* name, Track track, int offset, std::int64_t start_ns,
                        std::int64_t duration_ns) {
  if (trace_file_.empty()) return;
  const std::lock_guard lock(mutex_);
  if (spans_.size() < kMostSpans) {
    spans_.push_back({name, static_cast<int>(track) + offset, start_ns, duration_ns});
  }
}

/// A span of the GPU has its true length, but ends when the host saw it end, which may be after the
/// next one began. Perfetto would drop it.
void Recorder::separate_gpu_spans() {
  std::map<int, std::int64_t> next_start_ns;
  std::for_each(spans_.rbegin(), spans_.rend(), [&](Span& span) {
    const auto track = static_cast<Track>(span.track);
    if (track < Track::copy || track >= Track::first_worker) return;
    if (const auto next = next_start_ns.find(span.track); next != next_start_ns.end()) {
      span.start_ns = std::min(span.start_ns, next->second - span.duration_ns);
    }
    next_start_ns[span.track] = span.start_ns;
  });
}

void Recorder::write_timeline() const {
  storage::AtomicFile file = create_timeline(trace_file_);
  std::string text = fmt::format(R"({{"format":"pinfeed-timeline","version":{},"traceEvents":[)",
                                 kTimelineVersion);
  text +=
      "\n"
      R"({"ph":"M","pid":1,"name":"process_name","args":{"name":"pinfeed"}})";
  std::set<int> named;
  for (const Span& span : spans_) {
    if (named.insert(span.track).second) {
      text += fmt::format(
          ",\n"
          R"({{"ph":"M","pid":1,"tid":{},"name":"thread_name","args":{{"name":"{}"}}}})",
          span.track, track_name(span.track));
    }
    text += fmt::format(
        ",\n"
        R"({{"ph":"X","pid":1,"tid":{},"name":"{}","ts":{:.3f},"dur":{:.3f}}})",
        span.track, span.name, to_seconds(span.start_ns - origin_ns_) * 1e6,
        to_seconds(span.duration_ns) * 1e6);
    if (text.size() >= std::size_t{1} << 16) file.write(std::exchange(text, {}));
  }
  file.write(text + "\n]}\n");
  file.commit();
}

}  // namespace pinfeed::detail
