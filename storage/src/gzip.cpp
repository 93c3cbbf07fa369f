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
    : file_(&file), stream_(std::make_unique<z_stream>()) {
  constexpr int kGzipOnly = 16;
  if (inflateInit2(stream_.get(), MAX_WBITS + kGzipOnly) != Z_OK) throw std::bad_alloc();
}

GzipReader::~GzipReader() { inflateEnd(stream_.get()); }

std::size_t GzipReader::read(std::span<char> destination) {
  constexpr std::size_t kInputBytes = std::size_t{1} << 17;
  std::size_t count = 0;
  while (count < destination.size() && !has_ended_) {
    if (stream_->avail_in == 0) {
      input_ = file_->read_at(offset_, kInputBytes);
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
      has_ended_ = !is_gzip(file_->read_at(end, 2));
      if (has_ended_ && file_->size_bytes() - end > kMostPaddingBytes) {
        fail("{} has {} bytes, but its gzip data ends at byte {}.\n  Download or copy it again.",
             file_->path(), file_->size_bytes(), end);
      }
      inflateReset(stream_.get());
    } else if (status != Z_OK) {
      fail("cannot unpack {}: its gzip data is {}.\n  Download or copy it again.", file_->path(),
           status == Z_BUF_ERROR ? "cut short" : "damaged");
    }
  }
  return count;
}

}  // namespace pinfeed::storage
