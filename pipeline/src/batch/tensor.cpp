#include <pinfeed/tensor.hpp>

#include <fmt/core.h>

#include <utility>

#include <pinfeed/detail/text.hpp>

#include "batch/fields.hpp"
#include "batch/storage.hpp"

namespace pinfeed {

Tensor::Tensor(std::string name, DType dtype, Shape shape, void* data,
               std::shared_ptr<detail::Storage> storage)
    : name_(std::move(name)),
      dtype_(dtype),
      shape_(std::move(shape)),
      data_(data),
      storage_(std::move(storage)) {}

std::size_t Tensor::element_count() const noexcept {
  std::size_t count = 1;
  for (const std::int64_t size : shape_) count *= static_cast<std::size_t>(size);
  return count;
}

Device Tensor::device() const noexcept { return storage_->device(); }

bool Tensor::is_pinned() const noexcept { return storage_->is_pinned(); }

void Tensor::copy_to_host(std::span<std::byte> destination) const {
  if (destination.size() != size_bytes()) {
    throw Error(fmt::format("field \"{}\" has {} bytes, but the destination has {}.",
                            detail::printable(name_), size_bytes(), destination.size()));
  }
  if (!destination.empty()) storage_->copy_to_host(destination, data_);
}

void Tensor::record_stream(Stream stream) const { storage_->record_stream(stream); }

void Tensor::check_dtype(DType asked) const {
  if (asked != dtype_) detail::throw_wrong_dtype(name_, dtype_, asked);
}

void Tensor::check_on_host() const {
  if (!device().is_cuda()) return;
  throw Error(fmt::format(
      "field \"{}\" is in the memory of {}, which the host cannot read.\n  Use data<T>() in a "
      "kernel, copy_to_host(), or a loader with the device \"cpu\".",
      detail::printable(name_), device().name()));
}

}  // namespace pinfeed
