#include "remote/command_output.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>

#include <pinfeed/detail/file_descriptor.hpp>
#include <pinfeed/detail/read_scope.hpp>
#include <pinfeed/detail/url_messages.hpp>
#include <pinfeed/remote_error.hpp>

namespace pinfeed::storage {
namespace {

class ShellProcess {
 public:
  ShellProcess(const std::string& command, int output) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    const std::array<const char*, 4> arguments{"sh", "-c", command.c_str(), nullptr};
    const int error = posix_spawn(&pid_, "/bin/sh", &actions, nullptr,
                                  const_cast<char* const*>(arguments.data()), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) fail<RemoteError>("cannot start /bin/sh: {}.", detail::errno_text(error));
  }
  ShellProcess(const ShellProcess&) = delete;
  ShellProcess& operator=(const ShellProcess&) = delete;
  ~ShellProcess() {
    if (has_ended()) return;
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  bool has_ended() noexcept {
    // An error counts too: the host ignores SIGCHLD, or has reaped the process itself.
    has_ended_ = has_ended_ || waitpid(pid_, nullptr, WNOHANG) != 0;
    return has_ended_;
  }

 private:
  pid_t pid_ = 0;
  bool has_ended_ = false;
};

}  // namespace

std::string command_output(const std::string& command) {
  constexpr std::size_t kMostBytes = std::size_t{1} << 20;
  check_patience();
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    fail<RemoteError>("cannot make a pipe: {}.", detail::errno_text(errno));
  }
  // Its end is not awaited through the pipe, which a fork or a daemon may hold open.
  const FileDescriptor input(ends[0]);
  const FileDescriptor output(ends[1]);
  ShellProcess process(command, output.get());
  std::string text;
  while (text.size() < kMostBytes) {
    const bool has_ended = process.has_ended();
    pollfd watched{input.get(), POLLIN, 0};
    if (poll(&watched, 1, has_ended ? 0 : 5) > 0) {
      std::array<char, 4096> part{};
      const ssize_t count = read(input.get(), part.data(), part.size());
      if (count > 0) text.append(part.data(), static_cast<std::size_t>(count));
    } else if (has_ended) {
      break;
    }
    check_patience();
  }
  return text;
}

}  // namespace pinfeed::storage
