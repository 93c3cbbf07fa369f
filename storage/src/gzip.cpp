#include <pinfeed/detail/gzip.hpp>

#include <zlib.h>

#include <algorithm>

#include <pinfeed/detail/url_messages.hpp>

namespace pinfeed::storage {

std::string_view foreign_packing(std::string_view start) noexcept {
  if (start.starts_with("PK\x03\x04")) return "zip";
  if (start.starts_with("\x28\xb5\x2f\xfd")) return "zstd";
  if (start.starts_with("\3757zXZ")) return "xz";
  if (start.size() >= 10 && start.starts_with("BZh") && start.substr(4, 6) == "1AY&SY") {
    return "bzip2";
  }
  return {};
}

GzipReader::GzipReader(const InputFile& file)
    : GzipReader(file.path(), file.size_bytes(),
                 [&file](auto offset, std::size_t count) { return file.read_at(offset, count); }) {}

GzipReader::GzipReader(std::string name, std::string_view bytes)
    : GzipReader(std::move(name), bytes.size(), [bytes](auto offset, std::size_t count) {
        return std::string(bytes.substr(offset, count));
      }) {}

GzipReader::GzipReader(std::string name, std::uint64_t size_bytes, Source read_at)
    : name_(std::move(name)),
      size_bytes_(size_bytes),
      read_at_(std::move(read_at)),
      stream_(std::make_unique<z_stream>()) {
  constexpr int kGzipOnly = 16;
  if (inflateInit2(stream_.get(), MAX_WBITS + kGzipOnly) != Z_OK) throw std::bad_alloc();
}

GzipReader::~GzipReader() { inflateEnd(stream_.get()); }

std::size_t GzipReader::read(std::span<char> destination) {
  constexpr std::size_t kInputBytes = std::size_t{1} << 17;
  std::size_t count = 0;
  while (count < destination.size() && !has_ended_) {
    if (stream_->avail_in == 0) {
      input_ = read_at_(offset_, kInputBytes);
      offset_ += input_.size();
      stream_->next_in = reinterpret_cast<Bytef*>(input_.data());
      stream_->avail_in = static_cast<uInt>(input_.size());
    }
    const auto room =
        static_cast<uInt>(std::min<std::size_t>(destination.size() - count, 1U << 30));
    stream_->next_out = reinterpret_cast<Bytef*>(destination.data() + count);
    stream_->avail_out = room;
    const int status = inflate(stream_.get(), Z_NO_FLUSH);
    count += room - stream_->avail_out;
    if (status == Z_STREAM_END) {
      // As in gunzip, what follows the last member is ignored. bsdtar pads with up to a record.
      constexpr std::uint64_t kMostPaddingBytes = 10240;
      const std::uint64_t end = offset_ - stream_->avail_in;
      has_ended_ = !is_gzip(read_at_(end, 2));
      if (has_ended_ && size_bytes_ - end > kMostPaddingBytes) {
        fail("{} has {} bytes, but its gzip data ends at byte {}.\n  Download or copy it again.",
             name_, size_bytes_, end);
      }
      inflateReset(stream_.get());
    } else if (status != Z_OK) {
      fail("cannot unpack {}: its gzip data is {}.\n  Download or copy it again.", name_,
           status == Z_BUF_ERROR ? "cut short" : "damaged");
    }
  }
  return count;
}

}  // namespace pinfeed::storage
