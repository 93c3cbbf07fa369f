#include "index/video.hpp"

#include <fmt/core.h>

#include <cstring>
#include <list>
#include <unordered_map>

#include <pinfeed/detail/content_hash.hpp>
#include <pinfeed/detail/remote.hpp>
#include <pinfeed/detail/url.hpp>

namespace pinfeed::video::detail {
namespace {

/// Drops the index that was used longest ago, but never the last one.
class IndexCache {
 public:
  std::shared_ptr<const VideoIndex> find_or_make(const std::string& key, const Input& input) {
    if (const auto found = places_.find(key); found != places_.end()) {
      entries_.splice(entries_.begin(), entries_, found->second);
      return entries_.front().index;
    }
    entries_.push_front({key, std::make_shared<const VideoIndex>(VideoIndex::of(input))});
    places_.emplace(entries_.front().key, entries_.begin());
    used_bytes_ += entries_.front().size_bytes();
    while (used_bytes_ > kMostBytes && entries_.size() > 1) {
      used_bytes_ -= entries_.back().size_bytes();
      places_.erase(entries_.back().key);
      entries_.pop_back();
    }
    return entries_.front().index;
  }

 private:
  /// 800,000 frames.
  static constexpr std::size_t kMostBytes = std::size_t{32} << 20;

  struct Entry {
    std::string key;
    std::shared_ptr<const VideoIndex> index;

    /// It keeps about a page of the heap in use, among the blocks that FFmpeg has freed.
    std::size_t size_bytes() const { return index->memory_bytes() + key.size() + 4096; }
  };

  std::list<Entry> entries_;
  std::unordered_map<std::string_view, std::list<Entry>::iterator> places_;
  std::size_t used_bytes_ = 0;
};

}  // namespace

Video Video::open(const std::string& path) {
  if (storage::is_url(path))
    return in_memory(storage::read_whole_remote({path}, kMaxBytesInMemory));
  Video video;
  // NOLINTNEXTLINE(modernize-make-unique): it cannot be moved
  video.file_.reset(new storage::InputFile(storage::InputFile::of_sample(path)));
  const storage::InputFile& file = *video.file_;
  video.find_index(fmt::format("{} {} {}", file.size_bytes(), file.changed_ns(), path));
  return video;
}

Video Video::in_memory(std::string bytes) {
  Video video;
  video.bytes_ = std::move(bytes);
  video.find_index(std::to_string(pinfeed::detail::content_hash(video.bytes_, video.size_bytes())));
  return video;
}

void Video::find_index(const std::string& key) {
  thread_local IndexCache cache;
  index_ = cache.find_or_make(key, *this);
}

void Video::read(std::uint64_t offset, std::span<std::byte> destination) const {
  if (file_) return file_->read_at(offset, destination);
  std::memcpy(destination.data(), bytes_.data() + offset, destination.size());
}

}  // namespace pinfeed::video::detail
