#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace pinfeed::detail {

/// How a worker ended, from its waitpid status.
class WorkerDeath {
 public:
  explicit WorkerDeath(int status) : status_(status) {}

  /// Whether the worker brought it on itself, rather than getting a signal from outside.
  bool is_crash() const noexcept;
  /// "was killed by SIGSEGV", "exited with code 3".
  std::string summary() const;
  /// Indented lines on the likely cause, each ending in a line break. May be empty.
  /// `oom_kills_before` is oom_kill_count() from when the worker was still alive.
  std::string explanation(std::optional<std::size_t> oom_kills_before) const;

 private:
  int signal() const noexcept;
  int status_;
};

}  // namespace pinfeed::detail
