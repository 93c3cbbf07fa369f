#include "arrays/array.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>

#include <pinfeed/detail/fingerprint.hpp>
#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/detail/remote.hpp>
#include <pinfeed/detail/url.hpp>

namespace pinfeed::sources {
namespace {

/// Part of the fingerprints' definitions.
constexpr std::size_t kEdgeBytes = 4096;
constexpr std::size_t kPieceBytes = 64 << 10;

template <std::size_t kBytes>
void reverse_each(std::span<std::byte> bytes) {
  for (std::size_t at = 0; at < bytes.size(); at += kBytes) {
    std::reverse(bytes.data() + at, bytes.data() + at + kBytes);
  }
}

void swap_byte_order(DType dtype, std::span<std::byte> bytes) {
  const bool is_complex = dtype == DType::complex64 || dtype == DType::complex128;
  const std::size_t part_bytes = size_of(dtype) / (is_complex ? 2 : 1);
  if (part_bytes == 2) reverse_each<2>(bytes);
  if (part_bytes == 4) reverse_each<4>(bytes);
  if (part_bytes == 8) reverse_each<8>(bytes);
}

}  // namespace

bool is_integer(DType dtype) noexcept { return dtype >= DType::uint8 && dtype <= DType::int64; }

const char* dtype_option() noexcept {
  return detail::spelled({.cpp = "dtype", .command = "--token-dtype"});
}

const char* offset_option() noexcept {
  return detail::spelled({.cpp = "offset_bytes", .command = "--token-offset"});
}

Array::Array(const storage::InputFile& file, ArrayHeader header, std::size_t data_bytes)
    : Array(file.path(), std::move(header), data_bytes,
            file.remote() ? storage::SharedBytes() : file.map()) {
  if (header_.is_fortran_order || row_bytes_ == 0) return;
  is_remote_ = file.remote() != nullptr;
  object_ = is_remote_ ? file.remote()
                       : std::make_shared<const storage::Object>(
                             storage::Object{std::filesystem::absolute(file.path())});
}

Array::Array(const std::string& file, ArrayHeader header, std::size_t data_bytes,
             storage::SharedBytes data)
    : file_(storage::public_path(file)),
      header_(std::move(header)),
      data_(std::move(data)),
      element_bytes_(size_of(header_.dtype)),
      row_bytes_(rows() == 0 ? 0 : data_bytes / rows()) {
  if (!data_.bytes.empty()) data_.bytes = data_.bytes.substr(header_.data_offset, data_bytes);
  if (element_bytes_ == 1) header_.is_big_endian = false;
  if (row_bytes_ <= element_bytes_) header_.is_fortran_order = false;
}

void Array::copy_rows(std::size_t first, std::span<std::byte> out) const {
  if (out.empty()) return;
  if (header_.is_fortran_order) {
    for (std::size_t at = 0; at < out.size(); at += row_bytes_)
      gather_fortran_row(first++, &out[at]);
  } else if (is_remote_) {
    storage::read_remote(*object_, header_.data_offset + first * row_bytes_, out);
  } else {
    std::memcpy(out.data(), data_.bytes.data() + first * row_bytes_, out.size());
  }
  if (header_.is_big_endian) swap_byte_order(header_.dtype, out);
}

// In the file the first index runs fastest, and in `out` the last.
void Array::gather_fortran_row(std::size_t row, std::byte* out) const noexcept {
  const std::size_t last = header_.shape.size() - 1;
  const auto extent = [&](std::size_t axis) {
    return static_cast<std::size_t>(header_.shape[axis]);
  };
  std::array<std::size_t, kMostDimensions> strides{element_bytes_};
  std::array<std::size_t, kMostDimensions> place{};
  for (std::size_t axis = 1; axis <= last; ++axis)
    strides[axis] = strides[axis - 1] * extent(axis - 1);

  std::size_t from = row * element_bytes_;
  for (std::size_t to = 0; to < row_bytes_; to += element_bytes_) {
    std::memcpy(out + to, data_.bytes.data() + from, element_bytes_);
    for (std::size_t axis = last; axis > 0; --axis) {
      from += strides[axis];
      if (++place[axis] < extent(axis)) break;
      from -= strides[axis] * extent(axis);
      place[axis] = 0;
    }
  }
}

void Array::widen_rows(std::size_t first, std::span<std::byte> out) const {
  const std::span<std::byte> narrow = out.last(out.size() / sizeof(std::int64_t) * element_bytes_);
  copy_rows(first, narrow);
  detail::copy_widened(narrow, header_.dtype, out);
}

void Array::prepare(const LoaderInfo& loader, std::size_t rows_per_sample) {
  /// For less, the GPU's read over the bus costs more than a worker's copy.
  constexpr std::size_t kLeastLentBytes = 1024;
  pinned_ = nullptr;
  const bool is_plain = object_ && !is_remote_ && !header_.is_big_endian;
  const auto start = reinterpret_cast<std::uintptr_t>(data_.bytes.data());
  if (loader.memory == nullptr || !is_plain || start % element_bytes_ != 0 ||
      rows_per_sample * row_bytes_ < kLeastLentBytes)
    return;
  into_page_ = start % getpagesize();
  pinned_ = loader.memory->pin_file(
      std::as_bytes(std::span(data_.bytes.data() - into_page_, into_page_ + data_.bytes.size())));
}

void Array::write_rows(std::size_t first, std::size_t count, bool as_int64, Sample& out,
                       std::string_view field) const {
  if (pinned_ &&
      pinned_->lend(out, field, into_page_ + first * row_bytes_, count * row_bytes_, dtype()))
    return;
  as_int64 ? widen_rows(first, out.bytes(field)) : copy_rows(first, out.bytes(field));
}

void Array::will_need(std::size_t first, std::size_t count) const noexcept {
  if (!object_ || is_remote_) return;
  const char* start = data_.bytes.data() + first * row_bytes_;
  const std::size_t into_page =
      reinterpret_cast<std::uintptr_t>(start) % static_cast<std::size_t>(getpagesize());
  madvise(const_cast<char*>(start - into_page), into_page + count * row_bytes_, MADV_WILLNEED);
}

void Array::locate(std::size_t first, std::size_t count, ByteRanges& ranges) const {
  if (object_)
    ranges.push_back({object_, header_.data_offset + first * row_bytes_, count * row_bytes_});
}

std::string Array::bytes_at(std::size_t offset, std::size_t count) const {
  if (!is_remote_) return std::string(data_.bytes.substr(offset, count));
  std::string bytes(count, '\0');
  storage::read_remote(*object_, header_.data_offset + offset,
                       std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

// From the end, in growing steps: for most remote arrays this is one read, which the fingerprint
// needs too.
bool Array::has_zeros_at(std::size_t offset, std::size_t count) const {
  for (std::size_t step = kEdgeBytes; count > 0; step *= 4) {
    step = std::min(step, count);
    count -= step;
    if (bytes_at(offset + count, step).find_first_not_of('\0') != std::string::npos) return false;
  }
  return true;
}

std::uint64_t Array::content_fingerprint(std::size_t reads) const {
  const std::size_t size = rows() * row_bytes_;
  const std::size_t stride = std::max(kPieceBytes, size / std::max<std::size_t>(reads, 1));
  // One piece has the middle of the data in its own middle.
  const std::size_t first = stride == kPieceBytes ? 0 : (size - kPieceBytes) / 2 % stride;
  detail::Fingerprint hash;
  for (std::size_t at = first; at < size; at += stride) {
    hash.add(bytes_at(at, std::min(kPieceBytes, size - at)));
  }
  return hash.value();
}

std::uint64_t Array::fingerprint() const {
  const std::size_t size = rows() * row_bytes_;
  const std::size_t edge = std::min(size, kEdgeBytes);
  return detail::Fingerprint()
      .add(name_of(dtype()))
      .add(shape())
      .add(bytes_at(0, edge))
      .add(bytes_at(size - edge, edge))
      .value();
}

}  // namespace pinfeed::sources
