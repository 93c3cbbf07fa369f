#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include <pinfeed/device.hpp>
#include <pinfeed/schema.hpp>

namespace pinfeed {

namespace detail {
class Storage;
struct BatchAccess;
}  // namespace detail

/// One field of a batch: a dense, row-major array. Copies share the memory and keep it alive, also
/// after the batch and the loader are gone.
class Tensor {
 public:
  Tensor(std::string name, DType dtype, Shape shape, void* data,
         std::shared_ptr<detail::Storage> storage);

  /// The first element, in the memory of device(). Throws Error if T is not the dtype.
  template <class T>
  T* data() const {
    check_dtype(dtype_of<T>);
    return static_cast<T*>(data_);
  }

  /// All elements. Throws Error if T is not the dtype, or if they are in device memory.
  template <class T>
  std::span<T> host() const {
    check_on_host();
    return {data<T>(), element_count()};
  }

  void* raw_data() const noexcept { return data_; }
  const std::string& name() const noexcept { return name_; }
  DType dtype() const noexcept { return dtype_; }
  const Shape& shape() const noexcept { return shape_; }
  std::size_t element_count() const noexcept;
  std::size_t size_bytes() const noexcept { return element_count() * size_of(dtype_); }
  Device device() const noexcept;
  bool is_pinned() const noexcept;

  /// Copies the elements to `destination`, of size_bytes(), and waits for the consumer's stream.
  void copy_to_host(std::span<std::byte> destination) const;

  /// Lets `stream` use this tensor too: the stream waits until the contents are ready, and the
  /// memory is not reused before the work queued there by the time of release has finished.
  void record_stream(Stream stream) const;

 private:
  friend struct detail::BatchAccess;

  void check_dtype(DType asked) const;
  void check_on_host() const;

  std::string name_;
  DType dtype_;
  Shape shape_;
  void* data_;
  std::shared_ptr<detail::Storage> storage_;
};

}  // namespace pinfeed
