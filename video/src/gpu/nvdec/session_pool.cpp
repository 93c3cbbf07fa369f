#include "gpu/nvdec/session_pool.hpp"

#include <algorithm>
#include <exception>
#include <tuple>

#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/option_names.hpp>

namespace pinfeed::video::detail {
namespace {

/// One is read while the next is mapped.
constexpr unsigned kOutputSurfaces = 2;

/// Makes the output the whole coded frame, unscaled.
void set_sizes(auto& info, Size size) {
  info.ulWidth = info.ulTargetWidth = size.width;
  info.ulHeight = info.ulTargetHeight = size.height;
  info.display_area.right = static_cast<short>(size.width);
  info.display_area.bottom = static_cast<short>(size.height);
}

/// More than `shape` needs, so that videos that are alike can take each other's decoders.
SessionShape room_for(const SessionShape& shape, Size largest) {
  // Up to here, surfaces take less memory than the rest of a decoder.
  static constexpr int kSmallSide = 640;
  constexpr unsigned kSmallSurfaces = 16;
  const auto side = [](int wanted, int most) {
    return std::min(std::max((wanted + 127) / 128 * 128, kSmallSide), most);
  };
  const bool is_small = std::max(shape.size.height, shape.size.width) <= kSmallSide;
  return {shape.codec,
          {side(shape.size.height, largest.height), side(shape.size.width, largest.width)},
          std::max((shape.surfaces + 3) / 4 * 4, is_small ? kSmallSurfaces : 0)};
}

}  // namespace

Session::Session(const SessionShape& shape, Size room) : shape_(shape), room_(room) {
  CUVIDDECODECREATEINFO info{};
  set_sizes(info, shape.size);
  info.ulMaxWidth = room.width;
  info.ulMaxHeight = room.height;
  info.CodecType = shape.codec;
  info.ChromaFormat = cudaVideoChromaFormat_420;
  info.OutputFormat = cudaVideoSurfaceFormat_NV12;
  info.DeinterlaceMode = cudaVideoDeinterlaceMode_Weave;
  info.ulCreationFlags = cudaVideoCreate_PreferCUVID;
  info.ulNumDecodeSurfaces = shape.surfaces;
  info.ulNumOutputSurfaces = kOutputSurfaces;
  if (const CUresult status = cuvid()->cuvidCreateDecoder(&handle_, &info);
      status != CUDA_SUCCESS) {
    pinfeed::detail::fail<CudaError>(
        "NVDEC cannot make a decoder for {} x {} pixels (CUDA error {}).\n  Free some GPU memory, "
        "or leave video to the workers with {}.",
        shape.size.width, shape.size.height, static_cast<int>(status),
        pinfeed::detail::option("decode", "cpu"));
  }
}

bool Session::has_room_for(const SessionShape& wanted) const {
  return wanted.codec == shape_.codec && wanted.surfaces <= shape_.surfaces &&
         wanted.size.width <= room_.width && wanted.size.height <= room_.height;
}

bool Session::resize(Size size) {
  CUVIDRECONFIGUREDECODERINFO info{};
  set_sizes(info, shape_.size = size);
  info.ulNumDecodeSurfaces = shape_.surfaces;
  return cuvid()->cuvidReconfigureDecoder(handle_, &info) == CUDA_SUCCESS;
}

std::size_t Session::memory_bytes(unsigned surfaces, Size room) {
  constexpr std::size_t kOwnBytes = std::size_t{16} << 20;
  return kOwnBytes + (surfaces + kOutputSurfaces) * vision::detail::pixel_count(room) * 2;
}

SessionPool::Lease SessionPool::take(const SessionShape& shape, Size largest) {
  const SessionShape room = room_for(shape, largest);
  const std::size_t new_bytes = Session::memory_bytes(room.surfaces, room.size);
  std::unique_lock lock(mutex_);
  for (;;) {
    if (Lease lease = take_idle(shape); !lease.empty()) {
      lock.unlock();
      if (lease.front().shape().size == shape.size || lease.front().resize(shape.size))
        return lease;
      give_back(std::move(lease), false);
      lock.lock();
      continue;
    }
    // The driver makes one at a time, and one that is in use may come back sooner.
    if (!is_making_ && (leased_bytes_ == 0 || leased_bytes_ + new_bytes <= kBudgetBytes)) break;
    changed_.wait(lock);
  }

  Lease lease;
  leased_bytes_ += new_bytes;
  while (leased_bytes_ + idle_bytes() > kBudgetBytes && !idle_.empty())
    lease.splice(lease.end(), idle_, idle_.begin());
  is_making_ = true;
  lock.unlock();
  std::exception_ptr failure;
  try {
    lease.clear();
    lease.emplace_back(SessionShape{shape.codec, shape.size, room.surfaces}, room.size);
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  is_making_ = false;
  changed_.notify_all();
  if (!failure) return lease;
  leased_bytes_ -= new_bytes;
  std::rethrow_exception(failure);
}

void SessionPool::give_back(Lease lease, bool is_sound) {
  const std::lock_guard lock(mutex_);
  for (const Session& session : lease) leased_bytes_ -= session.memory_bytes();
  if (is_sound) idle_.splice(idle_.end(), lease);
  changed_.notify_all();
}

SessionPool::Lease SessionPool::take_idle(const SessionShape& shape) {
  // One that needs no resizing, or else the smallest.
  const auto best = std::ranges::min_element(idle_, {}, [&](const Session& session) {
    return std::tuple(!session.has_room_for(shape), session.shape().size != shape.size,
                      session.memory_bytes());
  });
  Lease lease;
  if (best == idle_.end() || !best->has_room_for(shape)) return lease;
  leased_bytes_ += best->memory_bytes();
  lease.splice(lease.end(), idle_, best);
  return lease;
}

std::size_t SessionPool::idle_bytes() const {
  std::size_t size_bytes = 0;
  for (const Session& session : idle_) size_bytes += session.memory_bytes();
  return size_bytes;
}

}  // namespace pinfeed::video::detail
