#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

namespace pinfeed::detail {

/// Copies host memory on a few threads, which it starts once there is work for them. Its functions
/// are for one thread.
class ParallelCopy {
 public:
  struct Piece {
    std::byte* to;
    std::span<const std::byte> from;
  };

  /// Begins these copies. Earlier ones must be finished. If it throws, none has begun.
  void start(std::span<const Piece> copies);
  /// Takes part in the copies until all are done.
  void finish() noexcept;

 private:
  void copy_pieces(std::unique_lock<std::mutex>& lock) noexcept;

  std::mutex mutex_;
  std::condition_variable_any started_;
  std::condition_variable finished_;
  std::vector<Piece> waiting_;
  std::size_t running_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace pinfeed::detail
