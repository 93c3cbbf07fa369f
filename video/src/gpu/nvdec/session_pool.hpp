#pragma once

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

/// Keeps decoders between clips, since making one takes 40 to 70 ms and resizing one 5. For any
/// thread that has adopted the GPU.
class SessionPool {
 public:
  /// Holds one session, or none.
  using Lease = std::list<Session>;

  Lease take(const SessionShape& shape, Size largest);
  /// Without `is_sound`, it is destroyed.
  void give_back(Lease lease, bool is_sound);

 private:
  /// Idle ones go once all together would take more. It lets eight threads each keep five sizes of
  /// Kinetics' kind.
  static constexpr std::size_t kBudgetBytes = std::size_t{1} << 30;

  std::mutex mutex_;
  /// The one that was used longest ago comes first.
  Lease idle_;
  std::size_t used_bytes_ = 0;
};

}  // namespace pinfeed::video::detail
