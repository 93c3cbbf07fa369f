#include "tar/shard_cache.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <filesystem>

#include <pinfeed/detail/atomic_file.hpp>
#include <pinfeed/detail/fingerprint.hpp>
#include <pinfeed/detail/gzip.hpp>
#include <pinfeed/detail/input_file.hpp>
#include "messages.hpp"

namespace pinfeed::sources {
namespace {

std::filesystem::path cache_root(const TarOptions& options) {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::filesystem::path(value != nullptr ? value : "");
  };
  if (!options.cache_folder.empty()) return options.cache_folder;
  if (auto folder = variable("PINFEED_CACHE"); !folder.empty()) return folder;
  if (auto folder = variable("XDG_CACHE_HOME"); !folder.empty()) return folder / "pinfeed";
  if (auto folder = variable("HOME"); !folder.empty()) return folder / ".cache/pinfeed";
  fail("there is no home folder to unpack gzipped shards in.\n  Set PINFEED_CACHE to a folder.");
}

/// Saves work where the file system has locks. Without them each process unpacks a whole copy and
/// renames it, which is as safe.
class UnpackLock {
 public:
  explicit UnpackLock(const std::filesystem::path& file)
      : descriptor_(open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
    while (flock(descriptor_.get(), LOCK_EX) != 0 && errno == EINTR) {
    }
  }
  // Closing alone would not release it if another thread has forked meanwhile.
  ~UnpackLock() { flock(descriptor_.get(), LOCK_UN); }

 private:
  storage::FileDescriptor descriptor_;
};

/// Removes what killed processes left. A recent file may be in use on another machine.
void remove_abandoned_copies(const std::filesystem::path& folder) {
  const auto long_ago = std::filesystem::file_time_type::clock::now() - std::chrono::minutes(10);
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (entry.path().extension() == storage::AtomicFile::kUnfinished &&
        entry.last_write_time(ignored) < long_ago) {
      std::filesystem::remove(entry.path(), ignored);
    }
  }
}

void unpack_shard(const storage::InputFile& shard, const std::string& destination,
                  std::size_t limit_bytes) {
  storage::GzipReader reader(shard);
  storage::AtomicFile copy(destination, {.sync = true});
  std::string buffer(std::size_t{1} << 18, '\0');
  std::size_t total = 0;
  while (const std::size_t count = reader.read(buffer)) {
    total += count;
    if (total > limit_bytes) {
      fail("{} unpacks to more than the limit of {}.\n  Raise max_unpacked_bytes.", shard.path(),
           detail::format_bytes(limit_bytes));
    }
    copy.write(std::string_view(buffer).substr(0, count));
  }
  copy.commit();
}

}  // namespace

std::string plain_tar_of(const std::string& shard, const TarOptions& options) {
  const storage::InputFile file(shard);
  if (!storage::is_gzip(file.read_at(0, 2))) return shard;

  std::error_code error;
  const std::uint64_t key = detail::Fingerprint()
                                .add(std::filesystem::canonical(shard, error).native())
                                .add(file.size_bytes())
                                .add(static_cast<std::uint64_t>(file.modified_ns()))
                                .value();
  const auto folder =
      std::filesystem::absolute(cache_root(options)) / "shards" / fmt::format("{:016x}", key);
  std::string copy = folder / "shard.tar";
  if (std::filesystem::exists(copy, error)) return copy;

  std::filesystem::create_directories(folder, error);
  if (error) {
    fail("cannot make {} to unpack {} in: {}.\n  Set PINFEED_CACHE to a folder that you may write.",
         folder, shard, error.message());
  }
  const UnpackLock lock(folder / "lock");
  if (std::filesystem::exists(copy, error)) return copy;
  report(LogLevel::info, "unpacking {} into {}, once.", shard, folder);
  remove_abandoned_copies(folder);
  unpack_shard(file, copy, options.max_unpacked_bytes);
  return copy;
}

}  // namespace pinfeed::sources
