#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include <pinfeed/detail/ring.hpp>

namespace pinfeed::detail {

class Spawner;

/// Thrown by Run::allocate when the result is no longer wanted. It is no std::exception, so that a
/// data set's own handlers let it through.
struct RunAbandoned {};

/// A worker's claim on one run of a slot's request.
class Run {
 public:
  virtual int worker() const noexcept = 0;
  /// Which of the request's runs this is.
  virtual std::size_t number() const noexcept = 0;
  virtual std::span<std::byte> fixed() const noexcept = 0;

  /// Takes arena space, and waits if the arena must grow first. `blocks_in_request` is about how
  /// many the whole request will take, so that the arena reaches its size in few steps.
  virtual ArenaBlock allocate(std::size_t size_bytes, std::size_t blocks_in_request) = 0;
  virtual std::span<std::byte> at(const SlotRef& ref) = 0;

  /// Says what is being worked on, for the report if this worker dies or hangs.
  virtual void set_item(std::int64_t item) noexcept = 0;
  virtual bool is_abandoned() const noexcept = 0;

 protected:
  ~Run() = default;
};

/// What workers do. Thread workers share one Job; each worker process has a copy.
class Job {
 public:
  virtual ~Job() = default;

  /// Once in each worker. An exception ends the pool with its text.
  virtual void start(int worker) = 0;
  /// Reports its own errors through the slot. After a crash it is called again for the same run.
  virtual void run(Run& run) = 0;
  /// In each worker that ends in good order.
  virtual void stop(int /*worker*/) noexcept {}

  /// Null if worker processes are to be forked.
  virtual std::shared_ptr<Spawner> spawner() const { return nullptr; }

  /// False if worker processes are to share their offsets in the files that they inherit.
  virtual bool wants_own_offsets() const noexcept { return true; }

  /// Around the fork of the fork server and of each worker, for an interpreter's state.
  virtual void before_fork() noexcept {}
  virtual void after_fork(bool /*in_child*/) noexcept {}
};

/// In a forked worker: the path of an inherited file in which its own offset has moved. Every
/// worker starts at the same offset, so those that read on from there all get the same bytes.
std::optional<std::string> inherited_file_in_use();

}  // namespace pinfeed::detail
