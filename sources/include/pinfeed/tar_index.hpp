#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <pinfeed/byte_ranges.hpp>

namespace pinfeed {

namespace detail {
struct TarTable;

/// Where a member lies, and what tells if it still does.
struct TarPlace {
  std::size_t shard = 0;
  std::uint64_t offset = 0;
  std::uint32_t header_check = 0;
};
}  // namespace detail

/// The cache folder and the limits for tar shards.
struct TarOptions {
  /// The disk cache, for remote and gzipped shards. Empty is $PINFEED_CACHE, or else pinfeed/ in
  /// $XDG_CACHE_HOME or ~/.cache.
  std::filesystem::path cache_folder{};
  /// Of one member's long name or pax header.
  std::size_t max_header_bytes = std::size_t{1} << 20;
  /// Of what one gzipped shard unpacks to.
  std::size_t max_unpacked_bytes = std::size_t{256} << 30;
};

/// One file in a shard. Valid while a copy of its index lives.
struct TarMember {
  /// What follows the base name's first dot, in lower case: "jpg", "left.png".
  std::string_view extension{};
  std::size_t size_bytes = 0;
  /// For the index alone.
  detail::TarPlace place{};
};

/// The samples of WebDataset shards: the members of one shard whose names are equal up to the base
/// name's first dot. It never changes, copies and forked workers share it, and any thread may read.
class TarIndex {
 public:
  /// `pattern` is a path or URL that may hold braces, "train-{000..146}.tar", and wildcards; or a
  /// folder of shards.
  ///
  /// One pattern may have 64 braces, and stand for a million shards. A gzipped shard is unpacked
  /// into the disk cache, and again if its path, size or time changes.
  static TarIndex scan(const std::string& pattern, const TarOptions& options = {});
  static TarIndex scan_all(const std::vector<std::string>& patterns,
                           const TarOptions& options = {});
  /// What save() wrote. `root` replaces the folder that held all shards, if it is now elsewhere.
  static TarIndex load(const std::filesystem::path& file, const std::filesystem::path& root = {},
                       const TarOptions& options = {});

  /// Replaces `file` in one step, so that a reader never sees a part of it.
  void save(const std::filesystem::path& file) const;

  /// The number of samples, at least 1.
  std::size_t size() const noexcept;
  std::string_view key(std::size_t sample) const;
  /// "SHARD: KEY", for messages.
  std::string describe(std::size_t sample) const;
  /// Every extension that occurs, in order of first appearance.
  const std::vector<std::string>& extensions() const noexcept;

  std::vector<TarMember> members(std::size_t sample) const;
  /// The member with the first of `extensions` that the sample has, as in "jpg;jpeg;png".
  std::optional<TarMember> find(std::size_t sample, std::string_view extensions) const;
  /// As find(), but throws a SampleError that names the shard, the key and the members found.
  TarMember at(std::size_t sample, std::string_view extensions) const;

  /// Fills `destination`, which is at most as long as the member. Throws SampleError, or
  /// RemoteError.
  ///
  /// It keeps no file open, and fails if the member is no longer where it was indexed.
  void read(const TarMember& member, std::span<std::byte> destination) const;
  /// Starts reading the member into the page cache, and does not wait.
  void will_need(const TarMember& member) const noexcept;
  /// For a data set's members of the same names.
  void locate(const TarMember& member, ByteRanges& ranges) const;
  bool is_remote() const noexcept;

  /// From the keys, extensions and sizes, but not from where the shards are.
  std::uint64_t fingerprint() const noexcept;
  /// From the first 64 KiB of the members of that many evenly spaced samples.
  std::uint64_t content_fingerprint(std::size_t reads) const;

 private:
  explicit TarIndex(detail::TarTable table);

  std::shared_ptr<const detail::TarTable> table_;
};

}  // namespace pinfeed
