#pragma once

#include <unistd.h>

#include <atomic>
#include <memory>

namespace pinfeed::storage {

/// The one T of this process, never destroyed. A forked child gets a new one, since a thread that
/// stayed behind may hold a lock in the parent's.
template <class T>
T& process_local() {
  struct Held {
    pid_t pid = getpid();
    T value{};
  };
  static std::atomic<Held*> held{nullptr};
  Held* seen = held.load();
  while (seen == nullptr || seen->pid != getpid()) {
    auto made = std::make_unique<Held>();
    if (held.compare_exchange_strong(seen, made.get())) seen = made.release();
  }
  return seen->value;
}

}  // namespace pinfeed::storage
