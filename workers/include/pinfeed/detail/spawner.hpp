#pragma once

#include <array>
#include <chrono>
#include <optional>
#include <string>

#include <pinfeed/detail/job.hpp>

namespace pinfeed::detail {

/// The descriptors with which a process that is no fork joins a ring. Some may be -1.
using RingDescriptors = std::array<int, 4>;

/// Starts workers as fresh processes, each of which calls serve_spawned(). The pool calls it on the
/// loader's own thread alone, so a dead worker is replaced when that thread next waits.
class Spawner {
 public:
  virtual ~Spawner() = default;

  /// Returns the pid.
  virtual int spawn(int worker, const RingDescriptors& descriptors) = 0;
  /// Of that worker's latest process, once it has ended. A signal's number is negated.
  virtual std::optional<int> exit_code(int worker) = 0;
  /// Gives the workers this long to end, and kills the rest.
  virtual void reap(std::chrono::milliseconds grace) noexcept = 0;
  /// For a worker that exits before it calls serve_spawned().
  virtual std::string advice_on_early_exit() const = 0;
};

/// Makes this process a worker, until the ring stops. It exits at once if the process `host_pid`
/// ends, or if `host_sentinel` becomes readable.
void serve_spawned(Job& job, int worker, const RingDescriptors& descriptors, int host_pid,
                   int host_sentinel);

}  // namespace pinfeed::detail
