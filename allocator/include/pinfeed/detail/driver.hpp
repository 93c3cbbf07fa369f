#pragma once

#include <cstddef>

#include <pinfeed/device.hpp>

struct CUevent_st;

namespace pinfeed::detail {

using EventHandle = ::CUevent_st*;

/// All that pinfeed asks of one GPU, real or simulated. Thread-safe. A call may come from any
/// thread, and leaves that thread's current device as it was. Failures throw CudaError.
class Driver {
 public:
  virtual ~Driver() = default;

  /// For threads of ours: makes this GPU current and the stream capture mode relaxed.
  virtual void adopt_thread() = 0;

  /// Non-blocking. A lower `priority` runs first; it is clamped to the device's range.
  virtual Stream create_stream(int priority) = 0;
  virtual void destroy_stream(Stream stream) noexcept = 0;
  virtual void synchronize(Stream stream) = 0;

  /// Waiting for a `timed` event sleeps rather than spins, and it works with elapsed_seconds.
  virtual EventHandle create_event(bool timed) = 0;
  virtual void destroy_event(EventHandle event) noexcept = 0;
  virtual void record(EventHandle event, Stream stream) = 0;
  virtual bool is_done(EventHandle event) = 0;
  virtual void synchronize(EventHandle event) = 0;
  virtual double elapsed_seconds(EventHandle start, EventHandle end) = 0;
  /// Later work on `stream` waits for the event's latest record. The host does not wait.
  virtual void wait(Stream stream, EventHandle event) = 0;

  virtual void copy_to_device(void* to, const void* from, std::size_t bytes, Stream stream) = 0;
  virtual void copy_to_host(void* to, const void* from, std::size_t bytes, Stream stream) = 0;
  virtual void fill_zero(void* to, std::size_t bytes, Stream stream) = 0;

  /// True where device memory is plain host memory and kernels cannot be launched.
  virtual bool is_simulated() const noexcept = 0;
};

}  // namespace pinfeed::detail
