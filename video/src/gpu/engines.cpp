#include "gpu/engines.hpp"

#include <algorithm>
#include <cmath>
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

Engines::Order::Order(Engines& engines, std::vector<DecodeTask> tasks, Stream stream,
                      std::function<void()> tell)
    : engines_(engines),
      tasks_(std::move(tasks)),
      may_write_(engines.gpu_),
      tell_(std::move(tell)) {
  if (tasks_.empty()) return;
  // The longest go first, so that all end at about the same time.
  std::ranges::sort(tasks_, std::greater(), [](const DecodeTask& task) {
    return task.run.packets.size() * vision::detail::pixel_count(task.run.size);
  });
  engines.gpu_->driver().record(may_write_.get(), stream);
  const std::lock_guard lock(engines.mutex_);
  engines.orders_.push_back(this);
  engines.has_work_.notify_all();
}

Engines::Order::~Order() {
  std::unique_lock lock(engines_.mutex_);
  std::erase(engines_.orders_, this);
  engines_.has_ended_.wait(lock, [this] { return ended_ == begun_; });
}

bool Engines::Order::is_done() const {
  const std::lock_guard lock(engines_.mutex_);
  return ended_ == tasks_.size();
}

std::span<const DecodeTask> Engines::Order::wait() {
  std::unique_lock lock(engines_.mutex_);
  engines_.has_ended_.wait(lock, [this] { return ended_ == tasks_.size(); });
  if (failure_) std::rethrow_exception(failure_);
  return tasks_;
}

Engines::Engines(std::shared_ptr<Hardware> hardware, Device device)
    : hardware_(std::move(hardware)), gpu_(pinfeed::detail::gpu(device)) {
  try {
    // With one each, the engines give an eighth fewer clips and a third fewer single frames.
    for (int thread = 0; thread < 2 * engine_count_; ++thread)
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

double Engines::load() {
  const std::lock_guard lock(mutex_);
  update_load();
  return load_;
}

void Engines::update_load() {
  constexpr std::chrono::duration<double> kMemory(0.25);
  const Clock::time_point now = Clock::now();
  const double present = std::min(static_cast<double>(running_) / engine_count_, 1.0);
  load_ = std::lerp(present, load_, std::exp((std::exchange(load_updated_, now) - now) / kMemory));
}

void Engines::serve() {
  std::optional<Lane> lane;
  std::unique_lock lock(mutex_);
  for (;;) {
    has_work_.wait(lock, [this] { return is_stopping_ || !orders_.empty(); });
    if (is_stopping_) return;
    Order& order = *orders_.front();
    DecodeTask& task = order.tasks_[order.begun_++];
    if (order.begun_ == order.tasks_.size()) orders_.pop_front();
    update_load();
    ++running_;
    lock.unlock();
    std::exception_ptr failure;
    try {
      if (!lane) {
        gpu_->driver().adopt_thread();
        lane.emplace(gpu_);
      }
      lane->decode(*hardware_, task, order.may_write_.get());
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    update_load();
    --running_;
    if (failure) order.failure_ = failure;
    if (++order.ended_ == order.begun_) has_ended_.notify_all();
    if (order.ended_ == order.tasks_.size()) order.tell_();
  }
}

}  // namespace pinfeed::video::detail
