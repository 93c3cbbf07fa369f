#include "cache/cached_object.hpp"

#include <fcntl.h>
#include <zlib.h>

#include <array>
#include <cerrno>
#include <vector>

#include <pinfeed/detail/parse.hpp>
#include <pinfeed/detail/read_scope.hpp>
#include <pinfeed/detail/url_messages.hpp>

#include "cache/cache_folder.hpp"
#include "variables.hpp"

namespace pinfeed::storage {
namespace {

constexpr std::string_view kEntryStart = "pinfeed cache 1\n";
constexpr std::uint64_t kEntryHeaderBytes = 256;
constexpr std::uint64_t kEntryDataBytes = std::uint64_t{4} << 20;

std::uint64_t blocks_in(std::uint64_t bytes) {
  return (bytes + kCacheBlockBytes - 1) / kCacheBlockBytes;
}

std::uint64_t entry_name(std::string_view url) {
  const UrlParts parts = split_url(url);
  // Two stores may have a bucket of the same name.
  const std::string store =
      is_s3_url(url) ? text_variable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}) : "";
  return cache_hash(
      fmt::format("{}{}{}{}{}", store, parts.scheme, parts.host, parts.path, parts.query));
}

std::filesystem::path entry_file(const CacheFolder& folder, std::uint64_t name,
                                 std::uint64_t number) {
  return folder.path() / fmt::format("objects/{:016x}-{}", name, number);
}

int open_entry(const std::filesystem::path& file) {
  return open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

bool read_exactly(const FileDescriptor& file, std::span<std::byte> bytes, std::uint64_t offset) {
  return pread(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) ==
         std::ssize(bytes);
}

bool write_exactly(const FileDescriptor& file, std::span<const std::byte> bytes,
                   std::uint64_t offset) {
  errno = ENOSPC;  // A short write sets none.
  return pwrite(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) ==
         std::ssize(bytes);
}

template <class Byte>
std::span<Byte> block_of(std::span<Byte> bytes, std::size_t number) {
  const std::span<Byte> rest = bytes.subspan(number * kCacheBlockBytes);
  return rest.first(std::min(rest.size(), kCacheBlockBytes));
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
  std::uint64_t file_bytes;
};

CachedObject::CachedObject(const Object& object)
    : object_(&object),
      header_(fmt::format("{}{}\n{}\n", kEntryStart, object.size_bytes, object.version)),
      folder_(object.version.empty() || header_.size() > kEntryHeaderBytes
                  ? nullptr
                  : CacheFolder::at(object.cache_folder)),
      name_(entry_name(object.path)),
      seed_(name_ ^ cache_hash(header_)) {
  if (folder_ != nullptr) folder_->apply_limit();
}

Object CachedObject::last_seen(Object object) {
  const CacheFolder* folder = CacheFolder::at(object.cache_folder);
  if (folder == nullptr) return object;
  const FileDescriptor file(open_entry(entry_file(*folder, entry_name(object.path), 0)));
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
  return {
      entry_file(*folder_, name_, offset / kEntryDataBytes), std::min(most_bytes, held - within),
      kEntryHeaderBytes + blocks_in(within) * sizeof(std::uint32_t), data + within, data + held};
}

std::uint32_t CachedObject::checksum(std::uint64_t offset,
                                     std::span<const std::byte> block) const noexcept {
  const auto start = static_cast<std::uint32_t>(seed_ + offset / kCacheBlockBytes);
  const auto crc = crc32_z(start, reinterpret_cast<const Bytef*>(block.data()), block.size());
  // A hole reads as 0.
  return std::max<std::uint32_t>(static_cast<std::uint32_t>(crc), 1);
}

std::span<std::byte> CachedObject::load(std::uint64_t offset, std::span<std::byte> destination,
                                        const BlockFilter& is_wanted) const {
  if (folder_ == nullptr) return destination;
  std::size_t first_missing = destination.size();
  std::size_t end_of_missing = 0;
  for (std::size_t done = 0; done < destination.size();) {
    const Part part = part_at(offset + done, destination.size() - done);
    const std::span<std::byte> bytes = destination.subspan(done, part.size_bytes);
    std::vector<std::uint32_t> checksums(blocks_in(bytes.size()));
    const FileDescriptor file(open_entry(part.file));
    const bool is_read =
        read_exactly(file, std::as_writable_bytes(std::span(checksums)), part.checksums_offset) &&
        std::ranges::max(checksums) != 0 && read_exactly(file, bytes, part.data_offset);
    for (std::size_t i = 0; i < checksums.size(); ++i) {
      const std::span<std::byte> block = block_of(bytes, i);
      if ((!is_wanted || is_wanted(offset + done)) &&
          (!is_read || checksums[i] == 0 || checksums[i] != checksum(offset + done, block))) {
        first_missing = std::min(first_missing, done);
        end_of_missing = done + block.size();
      }
      done += block.size();
    }
  }
  return destination.subspan(first_missing,
                             std::max(end_of_missing, first_missing) - first_missing);
}

void CachedObject::store(std::uint64_t offset, std::span<const std::byte> bytes) const {
  while (folder_ != nullptr && !bytes.empty()) {
    const Part part = part_at(offset, bytes.size());
    const std::span<const std::byte> data = bytes.first(part.size_bytes);
    if (const FileDescriptor file(folder_->open_to_write(part.file, part.file_bytes));
        file.is_open()) {
      std::vector<std::uint32_t> checksums(blocks_in(data.size()));
      for (std::size_t i = 0; i < checksums.size(); ++i) {
        checksums[i] = checksum(offset + i * kCacheBlockBytes, block_of(data, i));
      }
      if (!write_exactly(file, std::as_bytes(std::span(header_)), 0) ||
          !write_exactly(file, data, part.data_offset) ||
          !write_exactly(file, std::as_bytes(std::span(checksums)), part.checksums_offset)) {
        folder_->close(detail::errno_text(errno));
      }
    }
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
