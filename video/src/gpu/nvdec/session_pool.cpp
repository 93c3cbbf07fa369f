#include "gpu/nvdec/session_pool.hpp"

#include <algorithm>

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
        "or "
        "leave video to the workers with {}.",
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
  // Sizes that are alike can then take each other's decoders.
  const auto rounded = [](int side, int most) { return std::min((side + 127) / 128 * 128, most); };
  const Size room(rounded(shape.size.height, largest.height),
                  rounded(shape.size.width, largest.width));
  const std::size_t new_bytes = Session::memory_bytes(shape.surfaces, room);
  const auto has_room = [&](const Session& session) { return session.has_room_for(shape); };
  const auto is_ready = [&](const Session& session) {
    return has_room(session) && session.shape().size == shape.size;
  };

  Lease lease;
  std::unique_lock lock(mutex_);
  auto found = std::ranges::find_if(idle_, is_ready);
  if (found == idle_.end() && used_bytes_ + new_bytes > kBudgetBytes)
    found = std::ranges::find_if(idle_, has_room);
  if (found != idle_.end()) {
    lease.splice(lease.end(), idle_, found);
    lock.unlock();
    if (is_ready(lease.front()) || lease.front().resize(shape.size)) return lease;
    lock.lock();
    used_bytes_ -= lease.front().memory_bytes();
  }
  while (used_bytes_ + new_bytes > kBudgetBytes && !idle_.empty()) {
    used_bytes_ -= idle_.front().memory_bytes();
    lease.splice(lease.end(), idle_, idle_.begin());
  }
  lock.unlock();
  lease.clear();
  lease.emplace_back(shape, room);
  lock.lock();
  used_bytes_ += new_bytes;
  return lease;
}

void SessionPool::give_back(Lease lease, bool is_sound) {
  const std::lock_guard lock(mutex_);
  if (is_sound) return idle_.splice(idle_.end(), lease);
  for (const Session& session : lease) used_bytes_ -= session.memory_bytes();
}

}  // namespace pinfeed::video::detail
