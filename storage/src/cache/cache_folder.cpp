#include "cache/cache_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <map>
#include <thread>
#include <vector>

#include "cache/cache_file.hpp"
#include "process_local.hpp"
#include "variables.hpp"

namespace pinfeed::storage {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kLargestDefaultBytes = std::uint64_t{64} << 30;

constexpr std::uint64_t kDiskBlockBytes = 4096;

/// Holes take no room.
std::uint64_t on_disk(const struct stat& status) {
  return static_cast<std::uint64_t>(status.st_blocks) * 512;
}

std::uint64_t on_disk(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 ? on_disk(status) : 0;
}

fs::path default_cache_folder() {
  if (std::string own = text_variable({"PINFEED_CACHE"}); !own.empty()) return own;
  if (const std::string all = text_variable({"XDG_CACHE_HOME"}); !all.empty()) {
    return fs::path(all) / "pinfeed";
  }
  const std::string home = text_variable({"HOME"});
  return home.empty() ? fs::path() : fs::path(home) / ".cache/pinfeed";
}

struct KnownFolders {
  std::mutex mutex;
  std::map<fs::path, CacheFolder> folders;
  std::size_t loaders = 0;
};

struct CacheEntry {
  fs::path path;
  std::uint64_t size_bytes = 0;
  std::int64_t last_use = 0;
};

/// Other processes add and remove entries meanwhile, so no failure counts.
template <class Visit>
void for_each_file(const fs::path& folder, const Visit& visit) {
  std::error_code error;
  for (fs::directory_iterator file(folder, error); file != end(file); file.increment(error)) {
    struct stat status {};
    if (lstat(file->path().c_str(), &status) != 0) continue;
    visit(CacheEntry{file->path(), on_disk(status), std::max(status.st_mtime, status.st_atime)});
  }
}

/// The folder may also hold the user's own "shards" or "objects", which must never be evicted. Our
/// names are a hash of 16 digits, and `separator` after it.
bool is_our_name(const fs::path& path, char separator) {
  constexpr std::size_t kDigits = 16;
  const std::string name = path.filename().native() + '/';
  return name.find_first_not_of("0123456789abcdef") == kDigits && name[kDigits] == separator &&
         name.find_first_not_of("0123456789/", kDigits + 1) == std::string::npos;
}

std::vector<CacheEntry> cache_entries(const fs::path& root) {
  std::vector<CacheEntry> entries;
  for_each_file(root / "objects", [&](CacheEntry file) {
    if (is_our_name(file.path, '-')) entries.push_back(std::move(file));
  });
  for_each_file(root / "shards", [&](CacheEntry folder) {
    std::error_code error;
    if (!is_our_name(folder.path, '/') || !fs::is_directory(folder.path, error)) return;
    folder.last_use = 0;
    for_each_file(folder.path, [&](const CacheEntry& file) {
      folder.size_bytes += file.size_bytes;
      folder.last_use = std::max(folder.last_use, file.last_use);
    });
    entries.push_back(std::move(folder));
  });
  return entries;
}

}  // namespace

/// The file `used`, locked for this process alone. The caller holds the folder's mutex.
class CacheFolder::Ledger {
 public:
  explicit Ledger(CacheFolder& folder)
      : file_(open((folder.path_ / "used").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
    // Its holder may be stopped, as with Ctrl-Z.
    for (int waited_ms = 0; flock(file_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;) {
      is_held_ = ++waited_ms < 3000 && !folder.is_closed_;
      if (!is_held_) return;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    std::array<char, 20> text{};
    const bool is_read = pread(file_.get(), text.data(), text.size(), 0) == std::ssize(text);
    const auto stored = detail::parse_number<std::uint64_t>({text.data(), text.size()});
    used_bytes = is_read && stored ? *stored : folder.count_and_trim();
  }
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;
  ~Ledger() {
    if (!is_held_) return;
    const std::string text = fmt::format("{:020}\n", used_bytes);
    write_exactly(file_.get(), std::as_bytes(std::span(text)), 0);
    // Closing alone would not release it if another thread has forked meanwhile.
    flock(file_.get(), LOCK_UN);
  }

  bool is_held() const noexcept { return is_held_; }

  std::uint64_t used_bytes = 0;

 private:
  FileDescriptor file_;
  bool is_held_ = true;
};

CacheFolder* CacheFolder::at(const std::string& folder) {
  const fs::path given = folder.empty() ? default_cache_folder() : fs::path(folder);
  if (given.empty()) return nullptr;
  const fs::path path = fs::absolute(given);
  auto& known = process_local<KnownFolders>();
  const std::lock_guard lock(known.mutex);
  return &known.folders.try_emplace(path, path).first->second;
}

void CacheFolder::begin_loader() {
  auto& known = process_local<KnownFolders>();
  const std::lock_guard lock(known.mutex);
  ++known.loaders;
  // Somebody may have made room, or changed the limit.
  for (auto& [path, folder] : known.folders) {
    const std::lock_guard inner(folder.mutex_);
    folder.is_closed_ = folder.is_full_ = folder.is_limit_applied_ = false;
    folder.next_count_ = {};
  }
}

void CacheFolder::end_loader() {
  auto& known = process_local<KnownFolders>();
  const std::lock_guard lock(known.mutex);
  // A forked child has begun none.
  if (known.loaders == 0) return;
  if (--known.loaders > 0) return;
  for (auto& [path, folder] : known.folders) {
    const std::lock_guard inner(folder.mutex_);
    folder.claims_.drop_unheld();
    folder.next_count_ = {};
  }
}

void CacheFolder::claim(std::uint64_t name, int holds) {
  const auto limit = size_variable("PINFEED_CACHE_BYTES");
  const std::lock_guard lock(mutex_);
  if (holds > 0) claims_.add(name, holds);
  // The limit may have been lowered. That also evicts downloads that are about to be claimed.
  if (limit && !std::exchange(is_limit_applied_, true)) {
    Ledger ledger(*this);
    if (ledger.used_bytes > *limit) ledger.used_bytes = count_and_trim();
    if (*limit == 0) is_closed_ = true;
  }
  if (limit != 0U) claims_.add(name, 0);
}

void CacheFolder::let_go(std::uint64_t name) {
  const std::lock_guard lock(mutex_);
  claims_.let_go(name);
}

void CacheFolder::close(std::string_view reason) {
  is_closed_ = true;
  say_once(reason);
}

void CacheFolder::say_once(std::string_view reason) {
  if (is_closing_said_.exchange(true)) return;
  report(LogLevel::info,
         "the disk cache {} takes no more: {}. What it lacks is fetched in every epoch. "
         "PINFEED_CACHE moves it, and PINFEED_CACHE_BYTES sets its size.",
         path_, reason);
}

std::uint64_t CacheFolder::limit_bytes(std::uint64_t used_bytes) {
  if (const auto given = size_variable("PINFEED_CACHE_BYTES")) return *given;
  if (std::error_code error; default_limit_bytes_ == 0) {
    const std::uint64_t free_bytes = fs::space(path_, error).available;
    default_limit_bytes_ = error ? kLargestDefaultBytes
                                 : std::min(kLargestDefaultBytes, (free_bytes + used_bytes) / 2);
  }
  return default_limit_bytes_;
}

std::uint64_t CacheFolder::count_and_trim(std::uint64_t room_bytes) {
  std::vector<CacheEntry> entries = cache_entries(path_);
  std::uint64_t used_bytes = 0;
  for (const CacheEntry& entry : entries) used_bytes += entry.size_bytes;
  const std::uint64_t limit = limit_bytes(used_bytes);
  const auto claimed = claims_.of_all_processes();
  std::ranges::sort(entries, {}, &CacheEntry::last_use);
  for (const CacheEntry& entry : entries) {
    if (used_bytes + room_bytes <= limit) break;
    if (claimed.contains(std::strtoull(entry.path.filename().c_str(), nullptr, 16))) continue;
    std::error_code error;
    fs::remove_all(entry.path, error);
    if (!error) used_bytes -= entry.size_bytes;
  }
  return used_bytes;
}

// The room is allocated under the lock, so that a count sees it. The bytes are written after.
int CacheFolder::open_with_room(const fs::path& file, const std::string& header,
                                std::initializer_list<Piece> pieces) {
  std::error_code ignored;
  fs::create_directories(file.parent_path(), ignored);
  const std::lock_guard lock(mutex_);
  Ledger ledger(*this);
  if (!ledger.is_held()) close("another process keeps it locked");
  if (is_closed_) return -1;

  const FileDescriptor old(open_entry(file));
  if (std::string start(header.size(), '\0');
      read_exactly(old, std::as_writable_bytes(std::span(start)), 0) && start != header &&
      start.starts_with(header.substr(0, header.find('\n')))) {
    ledger.used_bytes -= std::min(ledger.used_bytes, on_disk(old.get()));
    fs::remove(file, ignored);
  }

  std::uint64_t size_bytes = 0;
  for (const Piece& piece : pieces) size_bytes += piece.bytes.size();
  const std::uint64_t most_bytes = size_bytes + 2 * pieces.size() * kDiskBlockBytes;
  const std::uint64_t limit = limit_bytes(ledger.used_bytes);
  if (const auto now = std::chrono::steady_clock::now();
      ledger.used_bytes + most_bytes > limit && now >= next_count_) {
    // A count looks at every file, so it makes room for many, and one that finds none is rare.
    const std::uint64_t room_bytes = std::max(most_bytes, limit / 16);
    ledger.used_bytes = count_and_trim(room_bytes);
    const auto end = std::chrono::steady_clock::now();
    if (ledger.used_bytes + room_bytes > limit) next_count_ = end + 100 * (end - now);
  }
  is_full_ = ledger.used_bytes + most_bytes > limit;
  if (is_full_) {
    say_once("it has reached its limit of " + detail::format_bytes(limit));
    return -1;
  }

  // The data may be private.
  const int descriptor = open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  int error = descriptor < 0 ? errno : 0;
  const std::uint64_t before = on_disk(descriptor);
  if (error == 0 && !write_exactly(descriptor, std::as_bytes(std::span(header)), 0)) error = errno;
  for (const auto& [offset, bytes] : pieces) {
    if (error != 0) break;
    error = fits_file_limit(offset + bytes.size())
                ? posix_fallocate(descriptor, static_cast<off_t>(offset), std::ssize(bytes))
                : EFBIG;
  }
  // Some file systems report new blocks only later.
  ledger.used_bytes += std::max(on_disk(descriptor), before + size_bytes) - before;
  if (error != 0) close(detail::errno_text(error));
  return descriptor;
}

void CacheFolder::store(const fs::path& file, const std::string& header,
                        std::initializer_list<Piece> pieces) {
  if (is_closed_) return;
  const FileDescriptor entry(open_with_room(file, header, pieces));
  for (const auto& [offset, bytes] : pieces) {
    if (!entry.is_open() || is_closed_) return;
    if (!write_exactly(entry.get(), bytes, offset)) close(detail::errno_text(errno));
  }
}

int CacheFolder::downloads_descriptor() {
  const std::lock_guard lock(mutex_);
  if (!downloads_) {
    downloads_.emplace(open((path_ / "downloads").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  }
  return downloads_->get();
}

void CacheFolder::add_unpacked(std::uint64_t size_bytes) {
  const std::lock_guard lock(mutex_);
  Ledger ledger(*this);
  // Its folder takes a block, and its end at most another.
  ledger.used_bytes += size_bytes + 2 * kDiskBlockBytes;
  const std::uint64_t limit = limit_bytes(ledger.used_bytes);
  if (ledger.used_bytes <= limit || is_overdraft_said_) return;
  ledger.used_bytes = count_and_trim();
  is_overdraft_said_ = ledger.used_bytes > limit;
  if (!is_overdraft_said_) return;
  report(LogLevel::warning,
         "the unpacked shards that are in use take more than the limit of {} in {}. Raise "
         "PINFEED_CACHE_BYTES, or store the shards without gzip.",
         detail::format_bytes(limit), path_);
}

}  // namespace pinfeed::storage
