#include <pinfeed/detail/field_allocator.hpp>

#include "batch/storage.hpp"
#include "engine/device_memory.hpp"

namespace pinfeed::detail {

Stream FieldAllocator::stream(const std::shared_ptr<Gpu>& gpu, int priority) {
  const std::lock_guard lock(mutex_);
  OwnedStream& stream = streams_[{gpu->device().index(), priority}];
  if (!stream) stream = make_side_stream(gpu, priority);
  return stream.get();
}

std::unique_ptr<FieldBlock> take_block(const Tensor& field) {
  auto* const storage = dynamic_cast<BlockStorage*>(&BatchAccess::storage(field));
  return storage != nullptr ? std::move(storage->block) : nullptr;
}

}  // namespace pinfeed::detail
