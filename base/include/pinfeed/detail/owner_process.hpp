#pragma once

#include <atomic>
#include <memory>
#include <utility>

namespace pinfeed::detail {

/// Remembers the process that made an object, since a forked child inherits a copy of it. It counts
/// forks, since getpid() is a system call.
class OwnerProcess {
 public:
  bool is_current() const noexcept { return forks_.load(std::memory_order_relaxed) == born_; }

 private:
  /// How many forks lead to this process.
  static std::atomic<unsigned> forks_;
  static const int kForkHandler;
  unsigned born_ = forks_.load(std::memory_order_relaxed);
};

/// As make_shared, but a forked child never runs the destructor: the threads, locks, workers and
/// CUDA handles that it would release are the parent's.
template <class T, class... Arguments>
std::shared_ptr<T> make_process_owned(Arguments&&... arguments) {
  return {new T(std::forward<Arguments>(arguments)...), [owner = OwnerProcess()](T* object) {
            if (owner.is_current()) delete object;
          }};
}

}  // namespace pinfeed::detail
