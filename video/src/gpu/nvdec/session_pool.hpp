#pragma once

#include <condition_variable>
#include <list>
#include <mutex>

#include "ffmpeg/frame.hpp"
#include "gpu/nvdec/cuvid.hpp"

namespace pinfeed::video::detail {

/// What a stream asks of a decoder.
struct SessionShape {
  cudaVideoCodec codec{};
  /// As coded, which is also what comes out.
  Size size{};
  unsigned surfaces = 0;
};

/// One NVDEC decoder. It holds no state from one entry to the next.
class Session {
 public:
  /// Throws CudaError.
  explicit Session(const SessionShape& shape, Size room);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { cuvid()->cuvidDestroyDecoder(handle_); }

  CUvideodecoder handle() const { return handle_; }
  const SessionShape& shape() const { return shape_; }
  bool has_room_for(const SessionShape& wanted) const;
  /// For one that it has room for. False if the driver refuses.
  bool resize(Size size);

  /// An estimate, of its surfaces and of what the driver adds.
  static std::size_t memory_bytes(unsigned surfaces, Size room);
  std::size_t memory_bytes() const { return memory_bytes(shape_.surfaces, room_); }

 private:
  CUvideodecoder handle_ = nullptr;
  SessionShape shape_;
  Size room_;
};

/// Keeps decoders between clips, since making one takes 50 ms and resizing one 0.2. For any
/// thread that has adopted the GPU.
class SessionPool {
 public:
  /// Holds one session, or none.
  using Lease = std::list<Session>;

  /// Waits while those in use leave no room for another. Throws CudaError.
  Lease take(const SessionShape& shape, Size largest);
  /// Without `is_sound`, it is destroyed.
  void give_back(Lease lease, bool is_sound);

 private:
  /// For all together. Only a decoder that is alone may take more.
  static constexpr std::size_t kBudgetBytes = std::size_t{3} << 29;

  Lease take_idle(const SessionShape& shape);
  std::size_t idle_bytes() const;

  std::mutex mutex_;
  std::condition_variable changed_;
  /// The one that was used longest ago comes first.
  Lease idle_;
  std::size_t leased_bytes_ = 0;
  bool is_making_ = false;
};

}  // namespace pinfeed::video::detail
