#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <pinfeed/tensor.hpp>

namespace pinfeed {

namespace detail {
struct BatchAccess;
class Loader;
}  // namespace detail

/// Several samples, with one Tensor for each field of the data set.
///
/// The loader adds the field `index` (int64) and, with OnError::skip, `valid` (bool). A batch owns
/// its memory, so it is cheap to copy and may outlive its loader.
class Batch {
 public:
  /// The number of rows.
  std::size_t size() const noexcept { return indices_.size(); }

  /// Throws Error, listing the fields, if there is none of that name.
  const Tensor& operator[](std::string_view name) const;
  /// The rows of a field with Collate::list. Throws as operator[] does.
  std::vector<Tensor> list(std::string_view name) const;
  bool contains(std::string_view name) const noexcept;
  std::span<const Tensor> fields() const noexcept { return fields_; }

  /// The field `index` on the host: the sample in each row.
  std::span<const std::int64_t> indices() const noexcept { return indices_; }
  /// The rows that hold a substitute for an unreadable sample, in order.
  std::span<const std::size_t> skipped_rows() const noexcept { return skipped_rows_; }
  /// How many of the last rows repeat a sample, because of Uneven::pad. Leave them out of metrics.
  /// The field `valid`, if the batch has it, is false there.
  std::size_t padding_rows() const noexcept { return padding_rows_; }

  /// Tensor::record_stream for every field.
  void record_stream(Stream stream) const;

 private:
  friend struct detail::BatchAccess;
  friend class detail::Loader;

  std::vector<Tensor> fields_;
  std::vector<std::int64_t> indices_;
  std::vector<std::size_t> skipped_rows_;
  std::size_t padding_rows_ = 0;
};

}  // namespace pinfeed
