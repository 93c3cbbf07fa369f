#pragma once

#include <cstddef>
#include <memory>

namespace pinfeed::vision::detail {

/// Uninitialised memory that is used again from one image to the next.
template <class T>
class Scratch {
 public:
  /// Room for `count` elements. What it held before is gone.
  T* take(std::size_t count) {
    const bool oversized = capacity_ * sizeof(T) > kAlwaysKeptBytes && count < capacity_ / 4;
    oversized_uses_ = oversized ? oversized_uses_ + 1 : 0;
    if (!data_ || count > capacity_ || oversized_uses_ > kPatience) {
      data_.reset();
      capacity_ = 0;
      data_ = std::make_unique_for_overwrite<T[]>(count + count / 8);
      capacity_ = count + count / 8;
    }
    return data_.get();
  }

  std::size_t capacity() const noexcept { return capacity_; }

 private:
  // One huge photo must not leave every worker that met it holding its size for good, while a
  // data set of huge photos must not fault the pages in anew for each small crop.
  static constexpr std::size_t kAlwaysKeptBytes = std::size_t{4} << 20;
  static constexpr int kPatience = 16;

  std::unique_ptr<T[]> data_;
  std::size_t capacity_ = 0;
  int oversized_uses_ = 0;
};

}  // namespace pinfeed::vision::detail
