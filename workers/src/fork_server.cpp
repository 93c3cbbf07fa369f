#include "fork_server.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <map>
#include <thread>
#include <vector>

#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/error.hpp>

#include "buffered_output.hpp"
#include "child_setup.hpp"

namespace pinfeed::detail {
namespace {

using SteadyClock = std::chrono::steady_clock;

/// PR_SET_PDEATHSIG would fire when the host's forking thread ends, so the server looks instead.
constexpr int kParentCheckMs = 200;
constexpr std::chrono::seconds kServerGrace{1};
constexpr std::chrono::seconds kHelloLimit{20};

bool wait_readable(int descriptor, SteadyClock::time_point deadline) {
  for (auto now = SteadyClock::now(); now < deadline; now = SteadyClock::now()) {
    pollfd watched{descriptor, POLLIN, 0};
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - now);
    if (poll(&watched, 1, static_cast<int>(left.count())) > 0) return true;
  }
  return false;
}

/// The child's side.
class ServerLoop {
 public:
  ServerLoop(int socket, pid_t host, Job& job, const std::function<void(int)>& worker_main)
      : socket_(socket), host_(host), job_(job), worker_main_(worker_main) {
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    deaths_ = signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC);
  }

  [[noreturn]] void run() noexcept {
    report({});
    std::chrono::milliseconds grace = kShortStopGrace;
    while (getppid() == host_) {
      std::array<pollfd, 2> watched{{{socket_, POLLIN, 0}, {deaths_, POLLIN, 0}}};
      poll(watched.data(), watched.size(), kParentCheckMs);
      reap();
      if (watched[0].revents == 0) continue;
      int command = 0;
      if (recv(socket_, &command, sizeof(command), 0) != sizeof(command)) break;
      if (command < 0) {
        grace = std::chrono::milliseconds(-command);
        break;
      }
      start(command);
    }
    const auto deadline = SteadyClock::now() + grace;
    while (!workers_.empty() && SteadyClock::now() < deadline) {
      wait_readable(deaths_, std::min(deadline, SteadyClock::now() + kShortStopGrace));
      reap();
      if (getppid() != host_) break;
    }
    for (const auto& [pid, worker] : workers_) kill(pid, SIGKILL);
    for (const auto& [pid, worker] : workers_) waitpid(pid, nullptr, 0);
    _exit(0);
  }

 private:
  void report(const ServerReport& message) const {
    send(socket_, &message, sizeof(message), MSG_NOSIGNAL);
  }

  void start(int worker) {
    const pid_t server = getpid();
    job_.before_fork();
    const pid_t pid = fork();
    const int error = errno;
    if (pid == 0) {
      close(socket_);
      close(deaths_);
      become_worker(server);
      job_.after_fork(true);
      worker_main_(worker);
      exit_with_own_output(0);
    }
    job_.after_fork(false);
    if (pid < 0) {
      report({ServerReport::Kind::cannot_fork, worker, 0, error});
      return;
    }
    workers_[pid] = worker;
    report({ServerReport::Kind::started, worker, pid, 0});
  }

  void reap() {
    for (signalfd_siginfo drained{}; read(deaths_, &drained, sizeof(drained)) > 0;) {
    }
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (const auto ended = workers_.extract(pid)) {
        report({ServerReport::Kind::ended, ended.mapped(), pid, status});
      }
    }
  }

  int socket_;
  pid_t host_;
  Job& job_;
  const std::function<void(int)>& worker_main_;
  int deaths_;
  std::map<pid_t, int> workers_;
};

/// Forks with all signals blocked, so that none of the host's handlers runs in the child.
pid_t fork_quietly(std::span<const int> kept) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t pid = fork_keeping(kept);
  if (pid != 0) pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return pid;
}

}  // namespace

ForkServer::ForkServer(Job& job, const std::function<void(int)>& worker_main,
                       std::span<const int> kept) {
  std::array<int, 2> ends{-1, -1};
  socket_ = Descriptor([&] {
    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data());
    return ends[0];
  });
  if (!socket_) throw_cannot("create a socket for the workers", errno);
  {
    const Descriptor server_end([&] { return ends[1]; });
    std::vector<int> inherited(kept.begin(), kept.end());
    inherited.push_back(server_end.get());
    const pid_t host = getpid();
    job.before_fork();
    pid_ = fork_quietly(inherited);
    const int error = errno;
    if (pid_ == 0) {
      become_fork_server();
      job.after_fork(true);
      ServerLoop(server_end.get(), host, job, worker_main).run();
    }
    job.after_fork(false);
    if (pid_ < 0) throw_cannot("fork the workers", error);
  }
  if (!wait_readable(socket(), SteadyClock::now() + kHelloLimit) || !receive()) {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
    throw WorkerError(fmt::format(
        "the fork server did not start: it died, or hangs on a lock that another thread held "
        "during the fork.\n  Make the loader before other threads start, use thread workers "
        "({}{}), or rerun with num_workers=0.",
        option("worker_mode", "thread"),
        spelled({.cpp = "", .python = ", which only pinfeed.Loader has"})));
  }
}

ForkServer::~ForkServer() {
  send_command(-static_cast<int>(stop_grace_.count()));
  shutdown(socket(), SHUT_RDWR);
  const auto deadline = SteadyClock::now() + stop_grace_ + kServerGrace;
  while (!has_ended() && SteadyClock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(300));
  }
  if (reaped_) return;
  kill(pid_, SIGKILL);
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

void ForkServer::start_worker(int worker) noexcept { send_command(worker); }

void ForkServer::send_command(int command) noexcept {
  while (send(socket_.get(), &command, sizeof(command), MSG_NOSIGNAL) < 0 && errno == EINTR) {
  }
}

std::optional<ServerReport> ForkServer::receive() noexcept {
  ServerReport report;
  ssize_t size = 0;
  do {
    size = recv(socket_.get(), &report, sizeof(report), 0);
  } while (size < 0 && errno == EINTR);
  if (size != sizeof(report)) return std::nullopt;
  return report;
}

bool ForkServer::has_ended() noexcept {
  // ECHILD counts too: the host ignores SIGCHLD, or has reaped the server itself.
  reaped_ = reaped_ || waitpid(pid_, nullptr, WNOHANG) != 0;
  return reaped_;
}

}  // namespace pinfeed::detail
