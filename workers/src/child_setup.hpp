#pragma once

// What a forked child must forget of the host program.

namespace pinfeed::detail {

/// In the fork server. Drops the host's signal handlers, GPU descriptors and unwritten output.
/// Leaves SIGCHLD blocked, and ignores the signals that are sent to a whole job: the host may
/// want to finish its step, and we end when it does.
void become_fork_server() noexcept;

/// In a worker, which inherits from the fork server. It dies with `server_pid`.
void become_worker(int server_pid) noexcept;

/// In any worker process: it ignores SIGINT, and the other signals to a whole job end it.
void take_worker_signals() noexcept;

}  // namespace pinfeed::detail
