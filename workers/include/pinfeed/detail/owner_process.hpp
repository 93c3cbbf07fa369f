#pragma once

#include <unistd.h>

#include <memory>
#include <utility>

namespace pinfeed::detail {

/// Remembers the process that made an object, since a forked child inherits a copy of it.
class OwnerProcess {
 public:
  bool is_current() const noexcept { return getpid() == pid_; }

 private:
  pid_t pid_ = getpid();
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
