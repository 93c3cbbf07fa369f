#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>
#include <span>

#include <pinfeed/detail/worker_pool.hpp>

#include "descriptor.hpp"

namespace pinfeed::detail {

struct ServerReport {
  enum class Kind : int { hello, started, ended, cannot_fork };
  Kind kind = Kind::hello;
  int worker = 0;
  pid_t pid = 0;
  /// As waitpid gives it, or errno.
  int status = 0;
};

/// A single-threaded child that forks the workers and reaps them. The host is forked only once, so
/// a replacement starts from the same state as the worker before it, whatever the host did since.
class ForkServer {
 public:
  /// `kept` are the Descriptors that workers need. Throws WorkerError if the child does not answer.
  ForkServer(Job& job, const std::function<void(int worker)>& worker_main,
             std::span<const int> kept);
  ForkServer(const ForkServer&) = delete;
  ForkServer& operator=(const ForkServer&) = delete;
  /// Gives the workers their grace to end, kills the rest, and reaps the server.
  ~ForkServer();

  void start_worker(int worker) noexcept;
  void set_stop_grace(std::chrono::milliseconds grace) noexcept { stop_grace_ = grace; }
  /// The next report, or nothing if the server is gone. Waits unless socket() is readable.
  std::optional<ServerReport> receive() noexcept;

  int socket() const noexcept { return socket_.get(); }
  pid_t pid() const noexcept { return pid_; }
  /// Whether the server has ended. The socket may not say so, if a stranger's fork holds it open.
  bool has_ended() noexcept;

 private:
  /// A worker's number to start it, or minus the grace in milliseconds to stop.
  void send_command(int command) noexcept;

  std::chrono::milliseconds stop_grace_ = kShortStopGrace;
  Descriptor socket_;
  pid_t pid_ = -1;
  bool reaped_ = false;
};

}  // namespace pinfeed::detail
