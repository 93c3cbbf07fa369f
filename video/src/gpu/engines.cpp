#include "gpu/engines.hpp"

#include <algorithm>
#include <optional>

#include <pinfeed/detail/thread.hpp>

namespace pinfeed::video::detail {
namespace {

using pinfeed::detail::Gpu;

/// One thread's way to the GPU. It holds the hardware to the frames that a run must give.
class Lane final : public FrameSink {
 public:
  explicit Lane(const std::shared_ptr<Gpu>& gpu)
      : gpu_(*gpu), stream_(gpu, kUrgent), done_(gpu, true) {}

  void decode(Hardware& hardware, DecodeTask& task, pinfeed::detail::EventHandle may_write) {
    gpu_.driver().wait(stream(), may_write);
    task_ = &task;
    due_.assign(task.run.packets.begin(), task.run.packets.end());
    std::ranges::sort(due_, std::greater(), &PackedPacket::rank);
    if (!hardware.decode(task.run, *this) || !due_.empty()) task.is_rejected = true;
  }

  bool wants(std::int64_t rank) override {
    if (due_.empty() || due_.back().rank != rank) task_->is_rejected = true;
    if (task_->is_rejected) return false;
    picture_ = due_.back().picture;
    due_.pop_back();
    return picture_ >= 0;
  }

  void take(const Planes& planes) override {
    Conversion conversion = task_->conversion;
    conversion.planes = planes;
    conversion.pixels += picture_ * conversion.pitch * conversion.area.height;
    convert(conversion, gpu_, stream());
  }

  Stream stream() const override { return stream_.get(); }

  void wait() override {
    gpu_.driver().record(done_.get(), stream());
    gpu_.driver().synchronize(done_.get());
  }

 private:
  /// Its kernels are tiny, and an engine stands still while they wait behind the model's.
  static constexpr int kUrgent = -100;

  Gpu& gpu_;
  pinfeed::detail::OwnedStream stream_;
  pinfeed::detail::Event done_;
  DecodeTask* task_ = nullptr;
  /// The next is the last.
  std::vector<PackedPacket> due_;
  std::int32_t picture_ = -1;
};

}  // namespace

void convert(const Conversion& conversion, Gpu& gpu, Stream stream) {
  if (is_empty_rect(conversion.area)) return;
  if (!gpu.driver().is_simulated()) return convert_on_gpu(conversion, stream);
  gpu.driver().synchronize(stream);
  for (int frame = 0; frame < conversion.frames; ++frame) {
    for (int y = 0; y < conversion.area.height; ++y) {
      for (int x = 0; x < conversion.area.width; ++x) conversion.write(frame, x, y);
    }
  }
}

Engines::Engines(std::shared_ptr<Hardware> hardware, Device device)
    : hardware_(std::move(hardware)), gpu_(pinfeed::detail::gpu(device)), may_write_(gpu_) {
  try {
    // One more parses while the others wait. Twice as many would gain 6% for twice the CPU.
    for (int thread = 0; thread <= hardware_->abilities().engines; ++thread)
      threads_.push_back(pinfeed::detail::start_thread("decode video", [this] { serve(); }));
  } catch (...) {
    stop();
    throw;
  }
}

void Engines::stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  has_work_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Engines::decode(std::span<DecodeTask> tasks, Stream stream) {
  // The longest go first, so that the engines end together.
  std::ranges::sort(tasks, std::greater(), [](const DecodeTask& task) {
    return task.run.packets.size() * vision::detail::pixel_count(task.run.size);
  });
  gpu_->driver().record(may_write_.get(), stream);
  std::unique_lock lock(mutex_);
  waiting_ = tasks;
  unfinished_ = tasks.size();
  has_work_.notify_all();
  is_done_.wait(lock, [this] { return unfinished_ == 0; });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Engines::serve() {
  std::optional<Lane> lane;
  std::unique_lock lock(mutex_);
  for (;;) {
    has_work_.wait(lock, [this] { return is_stopping_ || !waiting_.empty(); });
    if (is_stopping_) return;
    DecodeTask& task = waiting_.front();
    waiting_ = waiting_.subspan(1);
    lock.unlock();
    std::exception_ptr failure;
    try {
      if (!lane) {
        gpu_->driver().adopt_thread();
        lane.emplace(gpu_);
      }
      lane->decode(*hardware_, task, may_write_.get());
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (failure) failure_ = failure;
    if (--unfinished_ == 0) is_done_.notify_one();
  }
}

}  // namespace pinfeed::video::detail
