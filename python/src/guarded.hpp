#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include <pinfeed/detail/owner_process.hpp>
#include <pinfeed/error.hpp>

#include "bindings.hpp"

namespace pinfeed::python {

/// Holds an object that is for one thread at a time, and is used without the GIL. A signal handler
/// runs in the middle of a wait: it may look at the object and close it, but not change it.
template <class T>
class Guarded {
 public:
  template <class Make>
  explicit Guarded(Make make) {
    const ReleasedGil released;
    value_ = make();
  }

  template <class Action>
  auto inspect(Action action) {
    check_process();
    const ReleasedGil released;
    const std::lock_guard lock(mutex_);
    const std::shared_ptr<T> held = value_;
    if (!held) throw Error("this loader has been closed. Make a new one.");
    return action(*held);
  }

  template <class Action>
  auto change(Action action) {
    return inspect([&](T& value) {
      if (std::exchange(changing_, true)) {
        throw Error("a signal handler used a loader that was waiting. Set a flag there instead.");
      }
      const std::unique_ptr<bool, void (*)(bool*)> reset(&changing_,
                                                         [](bool* flag) { *flag = false; });
      return action(value);
    });
  }

  /// A member as a function of its Guarded, for binding.
  template <class Result, class Base, class... Arguments>
  static auto method(Result (Base::*member)(Arguments...) const) {
    return [member](Guarded& self, Arguments... arguments) {
      return self.inspect([&](T& value) { return (value.*member)(arguments...); });
    };
  }
  template <class Result, class Base, class... Arguments>
  static auto method(Result (Base::*member)(Arguments...)) {
    return [member](Guarded& self, Arguments... arguments) {
      return self.change([&](T& value) { return (value.*member)(std::move(arguments)...); });
    };
  }

  void close() {
    if (!owner_.is_current()) return;
    const ReleasedGil released;
    const std::lock_guard lock(mutex_);
    value_.reset();
  }

 private:
  void check_process() const {
    if (owner_.is_current()) return;
    throw Error(
        "this loader was started in another process, and its workers stayed there.\n  Make the "
        "loader after the fork.");
  }

  detail::OwnerProcess owner_;
  std::recursive_mutex mutex_;
  std::shared_ptr<T> value_;
  bool changing_ = false;
};

}  // namespace pinfeed::python
