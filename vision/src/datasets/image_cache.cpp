#include "datasets/image_cache.hpp"

#include <algorithm>

#include <pinfeed/detail/fingerprint.hpp>
#include <pinfeed/detail/input_file.hpp>
#include <pinfeed/detail/url.hpp>

#include "decode/jpeg/baseline.hpp"

namespace pinfeed::vision::detail {

using storage::MemoryCache;

void give_file(const std::string& path, const TakeFile& take) {
  const auto file = storage::InputFile::of_sample(path);
  take(file.size_bytes(), [&file](std::span<std::byte> room) { file.read_at(0, room); });
}

void give_bytes(std::span<const std::byte> file, const TakeFile& take) {
  take(file.size(),
       [file](std::span<std::byte> room) { std::copy(file.begin(), file.end(), room.begin()); });
}

std::span<const std::byte> fetch_file(const std::string& path, const ImageCache* cache,
                                      const DecodeOptions& options, Scratch<std::byte>& memory) {
  std::span<std::byte> file;
  const auto take = [&](std::size_t size_bytes, const ReadFile& read) {
    check_file_bytes(size_bytes, options);
    file = {memory.take(size_bytes), size_bytes};
    read(file);
  };
  const auto open = [&path](const TakeFile& taker) { give_file(path, taker); };
  cache != nullptr ? cache->fetch({{path}, 0, open}, std::cref(take)) : open(std::cref(take));
  return file;
}

void will_fetch_file(const std::string& path, const ImageCache* cache,
                     const DecodeOptions& options) {
  if (cache == nullptr || !cache->holds({path}, 0))
    storage::read_ahead(path, 0, options.max_file_bytes);
}

std::shared_ptr<const ImageCache> ImageCache::of(const LoaderInfo& loader,
                                                 const DecodeOptions& options) {
  if (loader.memory == nullptr || !loader.memory->cache()) return nullptr;
  return std::make_shared<const ImageCache>(*loader.memory, options);
}

ImageCache::ImageCache(pinfeed::detail::LoaderMemory& memory, const DecodeOptions& options)
    : cache_(memory.cache()),
      pinned_(memory.pinned_cache()),
      options_(options),
      limits_(pinfeed::detail::Fingerprint()
                  .add(options.max_pixels)
                  .add(options.max_file_bytes)
                  .add(options.max_header_bytes)
                  .add(options.exif_orientation)
                  .value()) {}

const ImageCache::Note* ImageCache::recall(const storage::Object& object,
                                           std::uint64_t offset) const {
  return cache_->recall<Note>(MemoryCache::place_key(object.path, offset, limits_));
}

bool ImageCache::holds(const storage::Object& object, std::uint64_t offset) const {
  // Another rank may have fetched it. To ask that of a local file would cost as much as it saves.
  return recall(object, offset) != nullptr ||
         (storage::is_url(object.path) && cache_->find(*identify(object, offset)));
}

bool ImageCache::lend(const Note& note, Sample& out, std::string_view field) const {
  if (!pinned_ ||
      !pinned_->lend(out, field, note.bytes.offset, note.bytes.size_bytes, DType::uint8))
    return false;
  cache_->count_hit();
  return true;
}

void ImageCache::fetch(const StoredImage& image, const TakeFile& take) const {
  thread_local Scratch<std::byte> memory;
  if (const Note* note = recall(image.object, image.offset)) {
    cache_->count_hit();
    return take(note->bytes.size_bytes,
                [&](std::span<std::byte> room) { cache_->read(note->bytes, room); });
  }
  const std::optional<storage::CacheKey> key = identify(image.object, image.offset);
  if (const auto cached = key ? cache_->find(*key) : std::nullopt) {
    const std::span file(memory.take(cached->size_bytes), cached->size_bytes);
    cache_->read(*cached, file);
    cache_->count_hit();
    remember(image, *cached, file);
    return give_bytes(file, take);
  }
  image.open([&](std::size_t size_bytes, const ReadFile& read) {
    check_file_bytes(size_bytes, options_);
    if (!key || !cache_->has_room(size_bytes)) return take(size_bytes, read);
    const std::span original(memory.take(size_bytes), size_bytes);
    read(original);
    const std::vector<std::byte> faster =
        faster_form(original, read_image_header(FileBytes(original), options_));
    const std::span<const std::byte> file =
        faster.empty() ? std::as_bytes(original) : std::span(faster);
    if (const auto cached = cache_->add(*key, file)) remember(image, *cached, file);
    give_bytes(file, take);
  });
}

std::int64_t ImageCache::number(const storage::Object& object, std::uint64_t offset,
                                const std::function<std::int64_t()>& read) const {
  const storage::CacheKey place = MemoryCache::place_key(object.path, offset, 0);
  if (const auto* known = cache_->recall<std::int64_t>(place)) return *known;
  // Only a remote one is worth sharing with the other ranks.
  const auto key = storage::is_url(object.path) ? cache_->identify(object, offset) : std::nullopt;
  std::int64_t value = 0;
  const std::span bytes = std::as_writable_bytes(std::span(&value, 1));
  if (const auto cached = key ? cache_->find(*key) : std::nullopt) {
    cache_->read(*cached, bytes);
  } else {
    value = read();
    if (key) cache_->add(*key, bytes);
  }
  if (!cache_->is_full()) cache_->note(place, value);
  return value;
}

bool ImageCache::holds_number(const storage::Object& object, std::uint64_t offset) const {
  return cache_->recall<std::int64_t>(MemoryCache::place_key(object.path, offset, 0)) != nullptr ||
         (storage::is_url(object.path) && cache_->find(*cache_->identify(object, offset)));
}

std::optional<storage::CacheKey> ImageCache::identify(const storage::Object& object,
                                                      std::uint64_t offset) const {
  std::optional<storage::CacheKey> key = cache_->identify(object, offset);
  if (key) (*key)[1] += limits_;
  return key;
}

void ImageCache::remember(const StoredImage& image, storage::CachedBytes cached,
                          std::span<const std::byte> file) const {
  cache_->note(
      MemoryCache::place_key(image.object.path, image.offset, limits_),
      Note{cached, read_image_header(FileBytes(file), options_), choose_decoder(FileBytes(file))});
}

/// Empty if there is none that would be read as the file is.
std::vector<std::byte> ImageCache::faster_form(std::span<const std::byte> file,
                                               const ImageHeader& header) const try {
  if (!gpu::is_progressive_jpeg(file)) return {};
  std::vector<std::byte> baseline = as_baseline(file, header.orientation);
  check_file_bytes(baseline.size(), options_);
  const ImageHeader its = read_image_header(FileBytes(baseline), options_);
  if (its.size != header.size || its.orientation != header.orientation) return {};
  return baseline;
} catch (const SampleError&) {
  return {};
}

}  // namespace pinfeed::vision::detail
