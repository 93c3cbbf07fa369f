#pragma once

#include <sys/types.h>

#include <functional>
#include <span>

namespace pinfeed::detail {

/// A file descriptor of one loader, which no other loader's children inherit.
class Descriptor {
 public:
  Descriptor() = default;
  /// Takes what `open` returns; no fork of ours comes in between. Keeps errno if that is -1.
  explicit Descriptor(const std::function<int()>& open);
  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(Descriptor other) noexcept;
  ~Descriptor();

  int get() const noexcept { return number_; }
  explicit operator bool() const noexcept { return number_ >= 0; }

 private:
  int number_ = -1;
};

/// fork(), after which the child has closed every Descriptor but those in `kept`.
pid_t fork_keeping(std::span<const int> kept);

/// Throws WorkerError for a failed system call, with the remedy for limits that users meet.
[[noreturn]] void throw_cannot(const char* action, int error_number);

}  // namespace pinfeed::detail
