#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include <pinfeed/detail/file_descriptor.hpp>

#include "cache/claims.hpp"

namespace pinfeed::storage {

/// The disk cache's folder and its budget, which all processes on a node share. It holds:
///
///   objects/   parts of remote objects (cached_object.hpp)
///   shards/    a folder for each unpacked file (unpacked_copy.hpp)
///   used       the bytes that those two take on the disk, as text. It is counted anew when it is
///              damaged or too high
///   claims/    the entries that each process uses (claims.hpp)
///   downloads  no data: locks on its bytes stand for downloads that are under way
///
/// A shuffled epoch reads everything once, so only what nobody claims is evicted.
class CacheFolder {
 public:
  /// An empty `folder` is the default one. Null if there is none, for lack of a home.
  static CacheFolder* at(const std::string& folder);

  /// A process claims the downloads that it has used until the last of its loaders ends.
  static void begin_loader();
  static void end_loader();

  explicit CacheFolder(std::filesystem::path path)
      : path_(std::move(path)), claims_(path_ / "claims") {}

  const std::filesystem::path& path() const noexcept { return path_; }
  bool takes_downloads() const noexcept { return !is_closed_ && !is_full_; }

  /// Keeps the entries of this name from being evicted. A hold lasts until let_go().
  void claim(std::uint64_t name, int holds = 0);
  void let_go(std::uint64_t name);

  struct Piece {
    std::uint64_t offset;
    std::span<const std::byte> bytes;
  };
  /// Does nothing if there is no room. A file of another version, whose header differs after its
  /// first line, is emptied first.
  void store(const std::filesystem::path& file, const std::string& header,
             std::initializer_list<Piece> pieces);
  /// An unpacked file is needed whatever the budget, so other entries make room for it.
  void add_unpacked(std::uint64_t size_bytes);

  /// Stays open, since closing it would release all the locks of this process.
  int downloads_descriptor();

 private:
  class Ledger;

  int open_with_room(const std::filesystem::path& file, const std::string& header,
                     std::initializer_list<Piece> pieces);
  void close(std::string_view reason);
  void say_once(std::string_view reason);
  std::uint64_t limit_bytes(std::uint64_t used_bytes);
  /// Evicts the entries that were used longest ago until `room_bytes` are free, if it can. Returns
  /// the bytes of the rest.
  std::uint64_t count_and_trim(std::uint64_t room_bytes = 0);

  std::filesystem::path path_;
  /// It cannot be written.
  std::atomic<bool> is_closed_ = false;
  std::atomic<bool> is_full_ = false;
  std::atomic<bool> is_closing_said_ = false;

  /// Guards all below.
  std::mutex mutex_;
  Claims claims_;
  std::optional<FileDescriptor> downloads_;
  std::uint64_t default_limit_bytes_ = 0;
  std::chrono::steady_clock::time_point next_count_;
  bool is_limit_applied_ = false;
  bool is_overdraft_said_ = false;
};

}  // namespace pinfeed::storage
