#include "cache/cached_object.hpp"

#include <fcntl.h>

#include <array>
#include <cerrno>
#include <vector>

#include <pinfeed/detail/parse.hpp>
#include <pinfeed/detail/read_scope.hpp>
#include <pinfeed/detail/url_messages.hpp>

#include "cache/cache_file.hpp"
#include "cache/cache_folder.hpp"

namespace pinfeed::storage {
namespace {

constexpr std::string_view kEntryStart = "pinfeed cache 2\n";
constexpr std::uint64_t kEntryHeaderBytes = 256;
constexpr std::uint64_t kEntryDataBytes = std::uint64_t{4} << 20;

std::uint64_t blocks_in(std::uint64_t bytes) {
  return (bytes + kCacheBlockBytes - 1) / kCacheBlockBytes;
}

std::filesystem::path entry_file(const CacheFolder& folder, std::uint64_t name,
                                 std::uint64_t number) {
  return folder.path() / fmt::format("objects/{:016x}-{}", name, number);
}

}  // namespace

DownloadTurn::DownloadTurn(CacheFolder& folder, const Object& object, std::int64_t first,
                           std::int64_t count)
    : descriptor_(folder.downloads_descriptor()), first_(first), count_(count) {
  constexpr std::chrono::milliseconds kStep{5};
  constexpr std::chrono::milliseconds kNoticeable{500};
  constexpr std::chrono::seconds kLongest{10};
  for (auto waited = kStep; !set_lock(F_WRLCK) && (errno == EAGAIN || errno == EACCES);
       waited += kStep) {
    static std::atomic_flag is_said;
    if (waited == kNoticeable && !is_said.test_and_set()) {
      report(LogLevel::info, "waiting for another process, which is downloading {} into {}.",
             object.path, folder.path());
    }
    if (waited > kLongest) break;
    sleep_patiently(kStep);
  }
}

DownloadTurn::~DownloadTurn() {
  if (descriptor_ >= 0) set_lock(F_UNLCK);
}

// These locks belong to the process: its threads do not wait for each other, a child inherits none,
// and a kill releases them.
bool DownloadTurn::set_lock(short type) const noexcept {
  struct flock lock {};
  lock.l_type = type;
  lock.l_start = first_;
  lock.l_len = count_;
  return fcntl(descriptor_, F_SETLK, &lock) == 0;
}

struct CachedObject::Part {
  std::filesystem::path file;
  std::uint64_t size_bytes;
  /// In the file.
  std::uint64_t checksums_offset;
  std::uint64_t data_offset;
};

CachedObject::CachedObject(const Object& object)
    : object_(&object),
      header_(fmt::format("{}{}\n{}\n", kEntryStart, object.size_bytes, object.version)),
      folder_(!is_strong_version(object.version) || header_.size() > kEntryHeaderBytes
                  ? nullptr
                  : CacheFolder::at(object.cache_folder)),
      name_(cache_hash(remote_name(object.path))),
      seed_(name_ ^ cache_hash(header_)) {
  if (folder_ != nullptr) folder_->claim(name_);
}

Object CachedObject::last_seen(Object object) {
  const CacheFolder* folder = CacheFolder::at(object.cache_folder);
  if (folder == nullptr) return object;
  const std::uint64_t name = cache_hash(remote_name(object.path));
  const FileDescriptor file(open_entry(entry_file(*folder, name, 0)));
  std::array<char, kEntryHeaderBytes> header{};
  if (!read_exactly(file, std::as_writable_bytes(std::span(header)), 0)) return object;
  // The checksums depend on both values, so wrong ones load nothing.
  const auto text = std::string_view(header.data(), header.size()).substr(kEntryStart.size());
  const std::size_t size_end = text.find('\n');
  if (const auto size = detail::parse_number<std::uint64_t>(text.substr(0, size_end))) {
    const std::string_view rest = text.substr(size_end + 1);
    object.size_bytes = *size;
    object.version = rest.substr(0, rest.find('\n'));
  }
  return object;
}

CachedObject::Part CachedObject::part_at(std::uint64_t offset, std::uint64_t most_bytes) const {
  const std::uint64_t within = offset % kEntryDataBytes;
  const std::uint64_t held = std::min(kEntryDataBytes, object_->size_bytes - (offset - within));
  const std::uint64_t data = kEntryHeaderBytes + blocks_in(held) * sizeof(std::uint32_t);
  return {entry_file(*folder_, name_, offset / kEntryDataBytes),
          std::min(most_bytes, held - within),
          kEntryHeaderBytes + blocks_in(within) * sizeof(std::uint32_t), data + within};
}

std::vector<std::uint32_t> CachedObject::checksums_of(std::uint64_t offset,
                                                      std::span<const std::byte> bytes) const {
  return block_checksums(bytes, kCacheBlockBytes, seed_ + offset / kCacheBlockBytes);
}

std::span<std::byte> CachedObject::load(std::uint64_t offset, std::span<std::byte> destination,
                                        const BlockFilter& is_wanted) const {
  if (folder_ == nullptr) return destination;
  std::size_t first_missing = destination.size();
  std::size_t end_of_missing = 0;
  // Fewer bytes between two gaps are not worth another request.
  const std::size_t long_run_bytes = std::max<std::size_t>(64 << 10, destination.size() / 16);
  std::size_t run_bytes = 0;
  for (std::size_t done = 0; done < destination.size();) {
    const Part part = part_at(offset + done, destination.size() - done);
    const std::span<std::byte> bytes = destination.subspan(done, part.size_bytes);
    std::vector<std::uint32_t> checksums(blocks_in(bytes.size()));
    const FileDescriptor file(open_entry(part.file));
    // The file ends with the last block that was stored.
    const bool is_read =
        read_exactly(file, std::as_writable_bytes(std::span(checksums)), part.checksums_offset) &&
        std::ranges::max(checksums) != 0 &&
        pread(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(part.data_offset)) > 0;
    const auto found = is_read ? checksums_of(offset + done, bytes) : checksums;
    for (std::size_t i = 0; i < checksums.size(); ++i) {
      const std::size_t end = std::min(done + kCacheBlockBytes, destination.size());
      if (is_wanted && !is_wanted(offset + done)) {
        // Nobody reads it.
      } else if (!is_read || checksums[i] != found[i]) {
        first_missing = std::min(first_missing, done);
        end_of_missing = end;
        run_bytes = 0;
      } else if (end_of_missing > 0) {
        run_bytes += end - done;
      }
      if (run_bytes >= long_run_bytes) {
        return destination.subspan(first_missing, end_of_missing - first_missing);
      }
      done = end;
    }
  }
  return destination.subspan(first_missing,
                             std::max(end_of_missing, first_missing) - first_missing);
}

void CachedObject::store(std::uint64_t offset, std::span<const std::byte> bytes) const {
  while (folder_ != nullptr && !bytes.empty()) {
    const Part part = part_at(offset, bytes.size());
    const std::span<const std::byte> data = bytes.first(part.size_bytes);
    const auto checksums = checksums_of(offset, data);
    folder_->store(
        part.file, header_,
        {{part.data_offset, data}, {part.checksums_offset, std::as_bytes(std::span(checksums))}});
    offset += data.size();
    bytes = bytes.subspan(data.size());
  }
}

DownloadTurn CachedObject::wait_for_turn(std::uint64_t offset, std::uint64_t size_bytes) const {
  if (folder_ == nullptr || !folder_->takes_downloads()) return {};
  return {*folder_, *object_, static_cast<std::int64_t>((name_ >> 2) + offset / kCacheBlockBytes),
          static_cast<std::int64_t>(blocks_in(size_bytes))};
}

}  // namespace pinfeed::storage
