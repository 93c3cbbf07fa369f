#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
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
  /// Tasks that the threads take on behind those of earlier orders.
  class Order {
   public:
    /// Pixels are written behind the work that `stream` has now. One of the threads calls `tell`
    /// once is_done().
    Order(Engines& engines, std::vector<DecodeTask> tasks, Stream stream,
          std::function<void()> tell);
    Order(const Order&) = delete;
    Order& operator=(const Order&) = delete;
    /// Drops the tasks that have not begun, and waits for the others.
    ~Order();

    bool is_done() const;
    /// Returns once the pixels are written.
    std::span<const DecodeTask> wait();

   private:
    friend Engines;

    Engines& engines_;
    std::vector<DecodeTask> tasks_;
    pinfeed::detail::Event may_write_;
    std::function<void()> tell_;
    std::size_t begun_ = 0;
    std::size_t ended_ = 0;
    std::exception_ptr failure_;
  };

  Engines(std::shared_ptr<Hardware> hardware, Device device);
  Engines(const Engines&) = delete;
  Engines& operator=(const Engines&) = delete;
  /// After all its orders.
  ~Engines() { stop(); }

  /// The part of the engines that had work, over about the last quarter of a second.
  double load();

 private:
  using Clock = std::chrono::steady_clock;

  void serve();
  void stop();
  /// Before `running_` changes.
  void update_load();

  std::shared_ptr<Hardware> hardware_;
  std::shared_ptr<pinfeed::detail::Gpu> gpu_;
  int engine_count_ = hardware_->abilities().engines;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_ended_;
  /// Those with tasks that have not begun.
  std::deque<Order*> orders_;
  int running_ = 0;
  double load_ = 1;
  Clock::time_point load_updated_ = Clock::now();
  bool is_stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace pinfeed::video::detail
