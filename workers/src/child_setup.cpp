#include "child_setup.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <stdio_ext.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <csignal>
#include <string_view>

#include <pinfeed/log.hpp>

namespace pinfeed::detail {
namespace {

constexpr std::array kJobSignals{SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};

/// An open /dev/nvidia* keeps the parent's GPU memory allocated after its death. The numbers stay
/// taken, by /dev/null, since the driver's library still remembers them.
void drop_gpu_descriptors() {
  DIR* folder = opendir("/proc/self/fd");
  if (folder == nullptr) return;
  const int null = open("/dev/null", O_RDWR | O_CLOEXEC);
  while (const dirent* entry = readdir(folder)) {
    std::array<char, 64> target{};
    if (readlinkat(dirfd(folder), entry->d_name, target.data(), target.size() - 1) < 0) continue;
    const std::string_view path(target.data());
    if (!path.starts_with("/dev/nvidia") && path != "/dev/dxg") continue;
    const std::string_view name(entry->d_name);
    int number = -1;
    std::from_chars(name.begin(), name.end(), number);
    if (dup3(null, number, O_CLOEXEC) < 0) close(number);
  }
  close(null);
  closedir(folder);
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
  __fpurge(stdout);
  drop_gpu_descriptors();
}

void become_worker(int server_pid) noexcept {
  prctl(PR_SET_NAME, "pinfeed-worker");
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != server_pid) _exit(0);
  for (const int number : kJobSignals) std::signal(number, SIG_DFL);
  // Unlike SIG_IGN, a handler ends at exec, so Ctrl-C reaches the programs that a data set starts.
  std::signal(SIGINT, [](int) {});
  block_only(0);
}

}  // namespace pinfeed::detail
