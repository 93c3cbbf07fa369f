#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include <pinfeed/arrays.hpp>
#include <pinfeed/detail/input_file.hpp>
#include <pinfeed/detail/loader_memory.hpp>

#include "arrays/array_header.hpp"

namespace pinfeed::sources {

bool is_integer(DType dtype) noexcept;

/// The names of TokenOptions' members, for messages.
const char* dtype_option() noexcept;
const char* offset_option() noexcept;

/// An array of at least one dimension, mapped, in memory or at a URL, whose copies share the data.
class Array {
 public:
  /// A .npy or IDX file, plain or gzipped. The format comes from the bytes.
  static Array open(const storage::InputFile& file, const ArrayOptions& options);
  /// A file of bare little-endian numbers, as one dimension.
  static Array open_bare(const storage::InputFile& file, DType dtype, std::size_t offset_bytes);

  const std::string& file() const noexcept { return file_; }
  DType dtype() const noexcept { return header_.dtype; }
  const Shape& shape() const noexcept { return header_.shape; }
  std::size_t rows() const noexcept { return static_cast<std::size_t>(header_.shape.front()); }

  /// Copies rows from `first` on, in C order and this machine's byte order. `out` has just their
  /// size, and they lie inside the array.
  void copy_rows(std::size_t first, std::span<std::byte> out) const;
  /// The same for an array of integers, into int64.
  void widen_rows(std::size_t first, std::span<std::byte> out) const;

  /// Offers the file to the loader's GPU, which then reads the rows by itself.
  void prepare(const LoaderInfo& loader, std::size_t rows_per_sample);
  /// Makes them a field of `out`, in whichever of those three ways applies.
  void write_rows(std::size_t first, std::size_t count, bool as_int64, Sample& out,
                  std::string_view field) const;

  /// Starts fetching a row's first bytes into the processor's cache. GCC drops a call that only
  /// prefetches, unless it is inlined first.
  [[gnu::always_inline]] void prefetch(std::size_t row) const noexcept {
    if (is_remote_) return;
    __builtin_prefetch(data_.bytes.data() + row * row_bytes_);
    __builtin_prefetch(data_.bytes.data() + row * row_bytes_ +
                       std::min<std::size_t>(row_bytes_, 63));
  }
  /// Starts reading rows from the disk, and does not wait.
  void will_need(std::size_t first, std::size_t count) const noexcept;
  void locate(std::size_t first, std::size_t count, ByteRanges& ranges) const;
  bool is_remote() const noexcept { return is_remote_; }

  std::size_t row_bytes() const noexcept { return row_bytes_; }
  /// Whether `count` bytes of the data are all zero.
  bool has_zeros_at(std::size_t offset, std::size_t count) const;

  /// From the type, the shape and both ends of the data.
  std::uint64_t fingerprint() const;
  /// From that many evenly spaced pieces of 64 KiB, or from all the data if it is less.
  std::uint64_t content_fingerprint(std::size_t reads) const;

 private:
  /// Leaves the data where it is.
  Array(const storage::InputFile& file, ArrayHeader header, std::size_t data_bytes);
  /// `data` is in memory, and starts with the header.
  Array(const std::string& file, ArrayHeader header, std::size_t data_bytes,
        storage::SharedBytes data);

  /// Of the data, as it is stored.
  std::string bytes_at(std::size_t offset, std::size_t count) const;
  void gather_fortran_row(std::size_t row, std::byte* out) const noexcept;

  std::string file_;
  ArrayHeader header_;
  storage::SharedBytes data_;
  std::size_t element_bytes_;
  std::size_t row_bytes_;
  /// The file that rows are read from, if they can be read ahead in it.
  std::shared_ptr<const storage::Object> object_;
  bool is_remote_ = false;
  std::shared_ptr<const detail::PinnedRegion> pinned_;
  /// Where the data begins in that.
  std::size_t into_page_ = 0;
};

}  // namespace pinfeed::sources
