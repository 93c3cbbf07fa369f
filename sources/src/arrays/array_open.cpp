#include <algorithm>
#include <limits>

#include <pinfeed/detail/gzip.hpp>

#include "arrays/array.hpp"
#include "messages.hpp"

namespace pinfeed::sources {
namespace {

std::string array_text(const ArrayHeader& header) {
  std::vector<std::string> sizes;
  for (const std::int64_t size : header.shape) sizes.push_back(std::to_string(size));
  return fmt::format("{} of shape ({})", name_of(header.dtype), listed(sizes));
}

/// `first_bytes(count)` gives the file's first `count` bytes, or all if it has fewer.
template <class FirstBytes>
ArrayHeader read_array_header(const FirstBytes& first_bytes, const std::string& file,
                              const ArrayOptions& options) {
  const std::string start = first_bytes(12);
  if (storage::foreign_packing(start) == "zip") {
    fail("{} is a zip archive, such as .npz.\n  Unzip it, and load the .npy files in it.", file);
  }
  if (start.empty()) fail("{} is empty.", file);
  if (!is_npy(start) && !is_idx(start)) {
    fail("{} is neither a .npy nor an IDX file: it starts with {}.", file, excerpt(start));
  }
  const std::size_t size = is_npy(start) ? npy_header_bytes(start, file) : idx_header_bytes(start);
  if (size > options.max_header_bytes) {
    fail("{} has a header of {}, and the limit is {}.\n  Raise {}.", file,
         detail::format_bytes(size), detail::format_bytes(options.max_header_bytes),
         detail::limit_option("max_header_bytes"));
  }
  const std::string whole = first_bytes(std::max(size, start.size()));
  if (whole.size() < size) fail("{} is cut short: it ends inside its header.", file);
  ArrayHeader header = is_npy(start) ? parse_npy_header(whole, file) : parse_idx_header(whole);
  if (header.shape.empty()) {
    fail("{} holds a single number, so it has no rows.\n  Save it with at least one dimension.",
         file);
  }
  return header;
}

std::size_t array_data_bytes(const ArrayHeader& header, const std::string& file) {
  // Leaves room to widen to int64. Zeros are passed over, so that a row's size cannot overflow.
  constexpr std::size_t kLargest = std::numeric_limits<std::int64_t>::max() / 8;
  std::size_t bytes = size_of(header.dtype);
  for (const std::int64_t size : header.shape) {
    if (size > 0 && (__builtin_mul_overflow(bytes, size, &bytes) || bytes > kLargest)) {
      fail("{} has a damaged header: no file can hold {}.", file, array_text(header));
    }
  }
  return std::ranges::count(header.shape, 0) > 0 ? 0 : bytes;
}

[[noreturn]] void fail_for_missing_data(const std::string& file, const ArrayHeader& header,
                                        std::size_t bytes) {
  fail("{} is cut short: {} takes {} bytes, and it has {}.\n  Download or save it again.", file,
       array_text(header), array_data_bytes(header, file), bytes);
}

/// Unpacks a gzip file as far as it is asked to.
class GrowingBytes {
 public:
  explicit GrowingBytes(const storage::InputFile& file) : reader_(file) {}

  /// Memory is taken as the data arrives, and not on the word of a header.
  std::string_view first(std::size_t count) {
    while (bytes_.size() < count) {
      const std::size_t had = bytes_.size();
      const std::size_t step = std::min(count - had, std::max<std::size_t>(had, 1 << 16));
      bytes_.resize(had + step);
      bytes_.resize(had + reader_.read(std::span(bytes_).subspan(had)));
      if (bytes_.size() < had + step) break;
    }
    return std::string_view(bytes_).substr(0, count);
  }

  std::string take() {
    bytes_.shrink_to_fit();
    return std::move(bytes_);
  }

 private:
  storage::GzipReader reader_;
  std::string bytes_;
};

}  // namespace

Array Array::open(const storage::InputFile& file, const ArrayOptions& options) {
  std::optional<GrowingBytes> unpacked;
  if (storage::is_gzip(file.read_at(0, 2))) unpacked.emplace(file);
  const auto first_bytes = [&](std::size_t count) {
    return unpacked ? std::string(unpacked->first(count)) : file.read_at(0, count);
  };
  const ArrayHeader header = read_array_header(first_bytes, file.path(), options);
  const std::size_t bytes = array_data_bytes(header, file.path());
  if (unpacked && bytes > options.max_unpacked_bytes) {
    fail(
        "{} unpacks to {}, and the limit is {}.\n  Unpack it with gunzip, or raise "
        "max_unpacked_bytes.",
        file.path(), detail::format_bytes(bytes), detail::format_bytes(options.max_unpacked_bytes));
  }

  // Asking for one byte more reaches gzip's checksum.
  const std::size_t found =
      (unpacked ? unpacked->first(header.data_offset + bytes + 1).size() : file.size_bytes()) -
      header.data_offset;
  if (found < bytes) fail_for_missing_data(file.path(), header, found);
  if (found > bytes) {
    report(LogLevel::warning, "{} goes on after its array, {}. The rest is not read.", file.path(),
           array_text(header));
  }
  if (unpacked) {
    const auto owner = std::make_shared<const std::string>(unpacked->take());
    return {file.path(), header, bytes, {owner, *owner}};
  }
  if (!file.remote() || !header.is_fortran_order) return {file, header, bytes};
  // A row is spread over the whole file.
  if (file.size_bytes() > options.max_unpacked_bytes) {
    fail(
        "{} is in Fortran order, so all its {} must be held in memory, and the limit is {}.\n  "
        "Save it in C order, or raise {}.",
        file.path(), detail::format_bytes(file.size_bytes()),
        detail::format_bytes(options.max_unpacked_bytes),
        detail::limit_option("max_unpacked_bytes"));
  }
  return {file.path(), header, bytes, file.map()};
}

Array Array::open_bare(const storage::InputFile& file, DType dtype, std::size_t offset_bytes) {
  if (file.size_bytes() < offset_bytes ||
      (file.size_bytes() - offset_bytes) % size_of(dtype) != 0) {
    fail(
        "{} has {} bytes, which are not {} bytes and then whole {} values.\n"
        "  Check {} and {}.",
        file.path(), file.size_bytes(), offset_bytes, name_of(dtype), dtype_option(),
        offset_option());
  }
  const std::size_t bytes = file.size_bytes() - offset_bytes;
  const auto count = static_cast<std::int64_t>(bytes / size_of(dtype));
  return {file, {.dtype = dtype, .shape = {count}, .data_offset = offset_bytes}, bytes};
}

}  // namespace pinfeed::sources
