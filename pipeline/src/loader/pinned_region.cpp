#include <algorithm>

#include <pinfeed/detail/gpu.hpp>
#include <pinfeed/detail/loader_memory.hpp>

#include "engine/gather.hpp"
#include "rows/row_writer.hpp"

namespace pinfeed::detail {
namespace {

/// Pinning holds up other calls into CUDA, which for this much takes about two milliseconds.
constexpr std::size_t kPinnedChunkBytes = std::size_t{32} << 20;

}  // namespace

PinnedRegion::PinnedRegion(storage::SharedMapping mapping, bool is_read_only,
                           std::function<std::size_t()> filled_bytes)
    : mapping_(std::move(mapping)),
      is_read_only_(is_read_only),
      filled_bytes_(std::move(filled_bytes)) {}

PinnedRegion::~PinnedRegion() {
  for (std::size_t start = 0; start < pinned_bytes(); start += kPinnedChunkBytes) {
    gpu_->driver().unregister_host(&mapping_.bytes()[start]);
  }
}

std::atomic_ref<std::size_t> PinnedRegion::pinned_bytes() const noexcept {
  return std::atomic_ref(*reinterpret_cast<std::size_t*>(progress_.bytes().data()));
}

bool PinnedRegion::lend(Sample& out, std::string_view field, std::size_t offset,
                        std::size_t size_bytes, DType stored) const {
  if (offset + size_bytes > pinned_bytes()) return false;
  return out.writer_->refer(out.row_, out.writer_->column_of(field),
                            {&mapping_.bytes()[offset], size_bytes}, stored);
}

PinnedRegion::Progress PinnedRegion::pin_next_chunk(const std::shared_ptr<Gpu>& gpu) {
  const std::span<std::byte> rest = mapping_.bytes().subspan(pinned_bytes());
  if (rest.empty()) return Progress::done;
  if (pinned_bytes() >= filled_bytes_()) return Progress::waits;
  const std::span<std::byte> chunk = rest.first(std::min(rest.size(), kPinnedChunkBytes));
  gpu_ = gpu;
  if (gpu->driver().is_simulated()) {
    gpu->driver().register_host(chunk);
  } else {
    pin_for_kernels(chunk, is_read_only_);
  }
  pinned_bytes() += chunk.size();
  return Progress::pinned_more;
}

}  // namespace pinfeed::detail
