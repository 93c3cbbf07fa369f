#pragma once

#include <functional>
#include <optional>

#include <pinfeed/dataset.hpp>
#include <pinfeed/detail/loader_memory.hpp>

#include "decode/decoder.hpp"

namespace pinfeed::vision::detail {

using ReadFile = std::function<void(std::span<std::byte>)>;
/// Is given a file's size, and a function that reads it.
using TakeFile = std::function<void(std::size_t size_bytes, const ReadFile& read)>;

void give_bytes(std::span<const std::byte> file, const TakeFile& take);
void give_file(const std::string& path, const TakeFile& take);

/// An encoded image that is a file, or a part of one.
struct StoredImage {
  const storage::Object& object;
  std::uint64_t offset;
  std::function<void(const TakeFile&)> open;
};

/// One pipeline's use of its loader's memory cache. It notes each file's headers, so that a worker
/// need not touch a file that the GPU will fetch.
class ImageCache {
 public:
  struct Note {
    storage::CachedBytes bytes;
    ImageHeader header;
    Decoder decoder;
  };

  /// Null if the loader has no cache.
  static std::shared_ptr<const ImageCache> of(const LoaderInfo& loader,
                                              const DecodeOptions& options);
  ImageCache(pinfeed::detail::LoaderMemory& memory, const DecodeOptions& options);

  /// Null until this loader has fetched the image once.
  const Note* recall(const storage::Object& object, std::uint64_t offset) const;
  /// Whether it is known that the image need not be read.
  bool holds(const storage::Object& object, std::uint64_t offset) const;
  /// Makes `field` the file, if the GPU can read that by itself.
  bool lend(const Note& note, Sample& out, std::string_view field) const;
  /// Gives `take` the file from the cache, or else opens it and keeps it if there is room.
  void fetch(const StoredImage& image, const TakeFile& take) const;

  /// A number that goes with a cached image, as a shard's label does: `read` is called only once.
  std::int64_t number(const storage::Object& object, std::uint64_t offset,
                      const std::function<std::int64_t()>& read) const;
  bool holds_number(const storage::Object& object, std::uint64_t offset) const;

 private:
  std::optional<storage::CacheKey> identify(const storage::Object& object,
                                            std::uint64_t offset) const;
  void remember(const StoredImage& image, storage::CachedBytes cached,
                std::span<const std::byte> file) const;
  std::vector<std::byte> faster_form(std::span<const std::byte> file,
                                     const ImageHeader& header) const;

  std::shared_ptr<const storage::MemoryCache> cache_;
  std::shared_ptr<const pinfeed::detail::PinnedRegion> pinned_;
  DecodeOptions options_;
  /// The limits have been checked on what is cached, so pipelines with other ones share nothing.
  std::uint64_t limits_;
};

/// Reads a whole file into `memory`, through `cache` unless that is null.
std::span<const std::byte> fetch_file(const std::string& path, const ImageCache* cache,
                                      const DecodeOptions& options, Scratch<std::byte>& memory);
/// Reads it ahead, unless the cache has it.
void will_fetch_file(const std::string& path, const ImageCache* cache,
                     const DecodeOptions& options);

}  // namespace pinfeed::vision::detail
