#include "child_setup.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <string>

#include <pinfeed/log.hpp>

#include "buffered_output.hpp"
#include "inherited_files.hpp"

namespace pinfeed::detail {
namespace {

constexpr std::array kJobSignals{SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};

/// An open /dev/nvidia* keeps the parent's GPU memory allocated after its death. The numbers stay
/// taken, by /dev/null, since the driver's library still remembers them.
void drop_gpu_descriptors() {
  const int null = open("/dev/null", O_RDWR | O_CLOEXEC);
  for (const int number : open_descriptor_numbers()) {
    const std::string path = descriptor_target(number);
    if (!path.starts_with("/dev/nvidia") && path != "/dev/dxg") continue;
    if (dup3(null, number, O_CLOEXEC) < 0) close(number);
  }
  close(null);
}

void block_only(int blocked) {
  sigset_t set;
  sigemptyset(&set);
  if (blocked != 0) sigaddset(&set, blocked);
  pthread_sigmask(SIG_SETMASK, &set, nullptr);
}

}  // namespace

void become_fork_server() noexcept {
  bypass_log_sink();
  prctl(PR_SET_NAME, "pinfeed-server");
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    // What the host ignores stays ignored, as across exec. SIGCHLD is ours to see.
    if (sigaction(number, nullptr, &action) != 0) continue;
    if (action.sa_handler != SIG_IGN || number == SIGCHLD) std::signal(number, SIG_DFL);
  }
  std::signal(SIGINT, SIG_IGN);
  for (const int number : kJobSignals) std::signal(number, SIG_IGN);
  block_only(SIGCHLD);
  forget_host_output();
  drop_gpu_descriptors();
}

void become_worker(int server_pid) noexcept {
  prctl(PR_SET_NAME, "pinfeed-worker");
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != server_pid) _exit(0);
  take_worker_signals();
}

void take_worker_signals() noexcept {
  for (const int number : kJobSignals) std::signal(number, SIG_DFL);
  // Unlike SIG_IGN, a handler ends at exec, so Ctrl-C reaches the programs that a data set starts.
  std::signal(SIGINT, [](int) {});
  block_only(0);
}

}  // namespace pinfeed::detail
