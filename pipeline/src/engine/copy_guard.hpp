#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "batch/storage.hpp"

namespace pinfeed::detail {

/// Keeps pinned batch memory from being reused while the consumer's own copies from it are queued.
/// The consumer names only streams, which may belong to any GPU that the process uses.
class CopyGuard : public std::enable_shared_from_this<CopyGuard> {
 public:
  CopyGuard();
  /// Waits for the copies that are left.
  ~CopyGuard();

  /// Storage that holds `memory` until the streams recorded on it have got past its release.
  std::shared_ptr<Storage> guard(std::shared_ptr<void> memory);
  /// Lets go of the memory whose copies have finished.
  void collect();

 private:
  class Guarded;
  class Released;

  std::mutex mutex_;
  std::vector<std::unique_ptr<Released>> released_;
};

}  // namespace pinfeed::detail
