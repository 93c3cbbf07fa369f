#include "memory/node_file.hpp"

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <chrono>
#include <ctime>

namespace pinfeed::storage {
namespace {

TEST(NodeFile, RestsWhileItLacksDescriptorsAndThenAnswers) {
  const std::string name = "pinfeed-test-" + std::to_string(getpid());
  const NodeFile file(name, 1);
  const std::string socket_name = name + "-" + std::to_string(geteuid());
  sockaddr_un place{.sun_family = AF_UNIX, .sun_path = {}};
  const auto length =
      static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 +
                             socket_name.copy(place.sun_path + 1, socket_name.size()));
  const FileDescriptor caller(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));

  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  // The three standard streams fill this limit.
  const rlimit none{3, usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
  const int connected = connect(caller.get(), reinterpret_cast<const sockaddr*>(&place), length);
  const std::clock_t start = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(400));
  const std::clock_t cpu_time = std::clock() - start;
  char byte = 0;
  const ssize_t early_bytes = recv(caller.get(), &byte, 1, MSG_DONTWAIT);
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);

  ASSERT_EQ(connected, 0);
  ASSERT_EQ(early_bytes, -1);
  EXPECT_LT(cpu_time, CLOCKS_PER_SEC / 20);
  EXPECT_EQ(recv(caller.get(), &byte, 1, 0), 1);
}

}  // namespace
}  // namespace pinfeed::storage
