#include "engine/parallel_copy.hpp"

#include <pthread.h>

#include <algorithm>
#include <cstring>

#include <pinfeed/detail/thread.hpp>

namespace pinfeed::detail {
namespace {

/// Copying this much takes several times as long as waking a thread.
constexpr std::size_t kPieceBytes = std::size_t{1} << 20;
/// More would only share the memory's bandwidth.
constexpr std::size_t kMostThreads = 7;

}  // namespace

void ParallelCopy::start(std::span<const Piece> copies) {
  std::vector<Piece> pieces;
  std::size_t total_bytes = 0;
  for (const auto& [to, from] : copies) {
    total_bytes += from.size();
    for (std::size_t at = 0; at < from.size(); at += kPieceBytes) {
      pieces.push_back({to + at, from.subspan(at, std::min(kPieceBytes, from.size() - at))});
    }
  }
  const std::size_t wanted_threads = std::min(total_bytes / kPieceBytes, kMostThreads);
  while (threads_.size() < wanted_threads) {
    threads_.push_back(
        start_thread<std::jthread>("pin batches", [this](const std::stop_token& stop) {
          pthread_setname_np(pthread_self(), "pinfeed-pin");
          std::unique_lock lock(mutex_);
          while (started_.wait(lock, stop, [this] { return !waiting_.empty(); })) copy_pieces(lock);
        }));
  }
  {
    const std::lock_guard lock(mutex_);
    waiting_ = std::move(pieces);
  }
  if (wanted_threads > 0) started_.notify_all();
}

void ParallelCopy::finish() noexcept {
  std::unique_lock lock(mutex_);
  copy_pieces(lock);
  finished_.wait(lock, [this] { return running_ == 0; });
}

void ParallelCopy::copy_pieces(std::unique_lock<std::mutex>& lock) noexcept {
  while (!waiting_.empty()) {
    const auto [to, from] = waiting_.back();
    waiting_.pop_back();
    ++running_;
    lock.unlock();
    std::memcpy(to, from.data(), from.size());
    lock.lock();
    --running_;
  }
  if (running_ == 0) finished_.notify_one();
}

}  // namespace pinfeed::detail
