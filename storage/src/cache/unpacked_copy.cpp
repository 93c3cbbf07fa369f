#include <pinfeed/detail/unpacked_copy.hpp>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>
#include <random>
#include <vector>

#include <pinfeed/detail/atomic_file.hpp>
#include <pinfeed/detail/gzip.hpp>
#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/detail/read_scope.hpp>
#include <pinfeed/detail/url_messages.hpp>

#include "cache/cache_file.hpp"
#include "cache/cache_folder.hpp"

namespace pinfeed::storage {
namespace {

constexpr std::uint64_t kCheckedBytes = 4096;

/// Saves work where the file system has locks. Without them each process unpacks a whole copy and
/// renames it, which is as safe.
class UnpackLock {
 public:
  UnpackLock(const std::filesystem::path& file, const std::string& packed)
      : descriptor_(open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
    constexpr std::chrono::milliseconds kStep{10};
    constexpr std::chrono::seconds kNoticeable{1};
    constexpr std::chrono::seconds kSuspicious{30};
    for (auto waited = kStep;
         flock(descriptor_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
         waited += kStep) {
      static std::atomic_flag is_said;
      if (waited == kSuspicious || (waited == kNoticeable && !is_said.test_and_set())) {
        report(
            LogLevel::info,
            "waiting for another process, which is unpacking {} and holds {}. If that process is "
            "stopped, continue or end it.",
            packed, file);
      }
      sleep_patiently(kStep);
    }
  }
  // Closing alone would not release it if another thread has forked meanwhile.
  ~UnpackLock() { flock(descriptor_.get(), LOCK_UN); }

 private:
  FileDescriptor descriptor_;
};

std::uint64_t checksums_for(std::uint64_t bytes) {
  return (bytes + kCheckedBytes - 1) / kCheckedBytes;
}

/// Other bytes give another name.
std::uint64_t name_of_copy(const InputFile& packed) {
  const auto& remote = packed.remote();
  std::error_code ignored;
  const std::string place = remote ? remote_name(remote->path)
                                   : std::filesystem::canonical(packed.path(), ignored).native();
  std::string version = remote ? remote->version : std::to_string(packed.changed_ns());
  if (!remote || !is_strong_version(version)) {
    // gzip ends in a checksum, which tells two writes within one tick of the clock apart.
    const std::uint64_t size = packed.size_bytes();
    version += packed.read_at(size - std::min<std::uint64_t>(size, 8), 8);
    // Nothing tells whether an earlier run's copy of such a URL is still right.
    static const std::string kThisRun = std::to_string(std::random_device()());
    if (remote) version += kThisRun;
  }
  return cache_hash(fmt::format("{}\n{}\n{}", place, packed.size_bytes(), version));
}

}  // namespace

UnpackedCopy::UnpackedCopy(InputFile& packed, const std::string& cache_folder,
                           std::uint64_t max_bytes)
    : packed_path_(packed.path()), max_bytes_(max_bytes), name_(name_of_copy(packed)) {
  CacheFolder* cache = CacheFolder::at(cache_folder);
  if (cache == nullptr) {
    fail("there is no home folder to unpack gzipped shards in.\n  Set PINFEED_CACHE to a folder.");
  }
  cache_folder_ = cache->path();
  path_ = cache->path() / fmt::format("shards/{:016x}/shard.tar", name_);
  cache->claim(name_, 1);
  try {
    if (!reads_size()) unpack_unless(packed, [this] { return reads_size(); });
  } catch (...) {
    cache->let_go(name_);
    throw;
  }
}

UnpackedCopy::~UnpackedCopy() { CacheFolder::at(cache_folder_)->let_go(name_); }

void UnpackedCopy::read_at(std::uint64_t offset, std::span<std::byte> destination) const {
  if (destination.empty() || reads_intact(offset, destination)) return;
  InputFile packed(packed_path_, cache_folder_);
  unpack_unless(packed, [&] { return reads_intact(offset, destination); });
}

bool UnpackedCopy::reads_size() {
  const FileDescriptor file(open_entry(path_));
  const auto end = static_cast<std::uint64_t>(lseek(file.get(), -8, SEEK_END));
  return read_exactly(file, std::as_writable_bytes(std::span(&size_bytes_, 1)), end) &&
         size_bytes_ + checksums_for(size_bytes_) * sizeof(std::uint32_t) == end;
}

bool UnpackedCopy::reads_intact(std::uint64_t offset, std::span<std::byte> destination) const {
  if (offset + destination.size() > size_bytes_) {
    fail("{} ends at byte {}, before byte {}.", packed_path_, size_bytes_,
         offset + destination.size());
  }
  const std::uint64_t first = offset / kCheckedBytes;
  std::vector<std::uint32_t> checksums(checksums_for(offset + destination.size()) - first);
  std::vector<std::byte> bytes(
      std::min(checksums.size() * kCheckedBytes, size_bytes_ - first * kCheckedBytes));
  const FileDescriptor file(open_entry(path_));
  if (!read_exactly(file, bytes, first * kCheckedBytes) ||
      !read_exactly(file, std::as_writable_bytes(std::span(checksums)),
                    size_bytes_ + first * sizeof(std::uint32_t)) ||
      checksums != block_checksums(bytes, kCheckedBytes, name_ + first)) {
    return false;
  }
  std::memcpy(destination.data(), &bytes[offset % kCheckedBytes], destination.size());
  return true;
}

template <class Test>
void UnpackedCopy::unpack_unless(InputFile& packed, const Test& is_usable) const {
  const std::filesystem::path folder = std::filesystem::path(path_).parent_path();
  std::error_code ignored;
  std::filesystem::create_directories(folder.parent_path(), ignored);
  if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) {
    fail("cannot make {} to unpack {} in: {}.\n  Set PINFEED_CACHE to a folder that you may write.",
         folder, packed.path(), detail::errno_text(errno));
  }
  const UnpackLock lock(folder / "lock", packed.path());
  if (is_usable()) return;
  if (name_of_copy(packed) != name_) {
    fail("{} has changed since it was indexed.\n  Scan the shards again.", packed.path());
  }
  report(LogLevel::info, "unpacking {} into {}, once.", packed.path(), folder);
  remove_abandoned_parts(folder, "shard.tar");
  std::filesystem::remove(path_, ignored);
  packed.bypass_cache();
  unpack(packed);
  if (!is_usable()) fail("{} does not keep what is written to it.\n  Check its disk.", path_);
}

void UnpackedCopy::unpack(const InputFile& packed) const {
  GzipReader reader(packed);
  AtomicFile copy(path_,
                  {.failure = "cannot write {}: {}.\n  Set PINFEED_CACHE to a folder with room."});
  fchmod(copy.descriptor(), 0600);
  std::uint64_t total = 0;
  const auto append = [&]<class T>(std::span<T> values) {
    total += values.size_bytes();
    if (!fits_file_limit(total))
      fail("cannot write {}: it is too large.\n  Raise ulimit -f.", path_);
    copy.write({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  };
  std::string buffer(64 * kCheckedBytes, '\0');
  std::vector<std::uint32_t> checksums;
  while (const std::size_t count = reader.read(buffer)) {
    if (total + count > max_bytes_) {
      fail("{} unpacks to more than the limit of {}.\n  Raise {}.", packed.path(),
           detail::format_bytes(max_bytes_), detail::limit_option("max_unpacked_bytes"));
    }
    const auto bytes = std::as_bytes(std::span(buffer)).first(count);
    const auto more = block_checksums(bytes, kCheckedBytes, name_ + checksums.size());
    checksums.insert(checksums.end(), more.begin(), more.end());
    append(bytes);
  }
  const std::uint64_t size_bytes = total;
  append(std::span(checksums));
  append(std::span(&size_bytes, 1));
  copy.commit();
  CacheFolder::at(cache_folder_)->add_unpacked(total);
}

}  // namespace pinfeed::storage
