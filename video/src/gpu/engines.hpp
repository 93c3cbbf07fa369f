#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include <pinfeed/detail/gpu.hpp>
#include <pinfeed/device_stage.hpp>

#include "gpu/conversion.hpp"
#include "gpu/hardware.hpp"

namespace pinfeed::video::detail {

/// On a simulated GPU it waits for the stream, and then does the work itself.
void convert(const Conversion& conversion, pinfeed::detail::Gpu& gpu, Stream stream);

struct DecodeTask {
  PackedRun run{};
  /// Of picture 0, and without planes.
  Conversion conversion{};
  // For the caller.
  StageBatch* batch = nullptr;
  std::size_t row = 0;
  bool is_rejected = false;
};

/// Threads that keep a GPU's video engines busy, each with a stream of its own.
class Engines {
 public:
  Engines(std::shared_ptr<Hardware> hardware, Device device);
  Engines(const Engines&) = delete;
  Engines& operator=(const Engines&) = delete;
  ~Engines() { stop(); }

  /// Returns once the pixels are written. That begins behind the work that `stream` has now. For
  /// one thread at a time.
  void decode(std::span<DecodeTask> tasks, Stream stream);

 private:
  void serve();
  void stop();

  std::shared_ptr<Hardware> hardware_;
  std::shared_ptr<pinfeed::detail::Gpu> gpu_;
  pinfeed::detail::Event may_write_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable is_done_;
  std::span<DecodeTask> waiting_;
  std::size_t unfinished_ = 0;
  std::exception_ptr failure_;
  bool is_stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace pinfeed::video::detail
