#include <pinfeed/tar_index.hpp>

#include <algorithm>
#include <array>
#include <cstring>

#include <pinfeed/detail/fingerprint.hpp>
#include <pinfeed/detail/input_file.hpp>
#include <pinfeed/detail/remote.hpp>
#include "index/names.hpp"
#include "index/saved_index.hpp"
#include "messages.hpp"
#include "tar/patterns.hpp"
#include "tar/tar_reader.hpp"
#include "tar/tar_table.hpp"

namespace pinfeed {
namespace {

constexpr std::string_view kTarIndexKind = "tar index";

std::size_t shard_of_sample(const detail::TarTable& table, std::size_t sample) {
  return static_cast<std::size_t>(std::ranges::upper_bound(table.shard_ends, sample) -
                                  table.shard_ends.begin());
}

std::span<const detail::TarTable::Member> members_of_sample(const detail::TarTable& table,
                                                            std::size_t sample) {
  sources::check_index(sample, table.keys.size());
  const std::size_t first = sample == 0 ? 0 : table.sample_ends[sample - 1];
  return std::span(table.members).subspan(first, table.sample_ends[sample] - first);
}

TarMember public_member(const detail::TarTable& table, std::size_t sample,
                        const detail::TarTable::Member& member) {
  return {table.extensions[member.extension],
          member.size,
          {shard_of_sample(table, sample), member.offset, member.header_check}};
}

bool is_sound_table(const detail::TarTable& table) {
  const auto divides = [](const std::vector<std::uint64_t>& ends, std::size_t parts,
                          std::size_t total) {
    return parts > 0 && ends.size() == parts && std::ranges::is_sorted(ends) &&
           ends.back() == total;
  };
  if (table.shard_bytes.size() != table.shards.size() ||
      table.versions.size() != table.shards.size() ||
      !divides(table.shard_ends, table.shards.size(), table.keys.size()) ||
      !divides(table.sample_ends, table.keys.size(), table.members.size())) {
    return false;
  }
  for (std::size_t sample = 0; sample < table.keys.size(); ++sample) {
    const std::uint64_t bytes = table.shard_bytes[shard_of_sample(table, sample)];
    for (const auto& member : members_of_sample(table, sample)) {
      if (member.extension >= table.extensions.size() || member.offset < sources::kTarBlockBytes ||
          member.offset > bytes || member.size > bytes - member.offset) {
        return false;
      }
    }
  }
  return true;
}

bool has_indexed_header(const TarMember& member, std::string_view block) {
  return sources::tar_header_check(block) == member.place.header_check;
}

bool read_local_member(const std::string& path, const TarMember& member,
                       std::span<std::byte> destination) {
  std::array<char, sources::kTarBlockBytes> header{};
  return storage::read_range(path, member.place.offset - header.size(),
                             std::as_writable_bytes(std::span(header)), destination) &&
         has_indexed_header(member, {header.data(), header.size()});
}

bool read_cached_member(const detail::TarTable::OpenShard& shard, const TarMember& member,
                        std::span<std::byte> destination) {
  // In one piece, since a read that no window has foreseen is a request.
  std::string bytes(sources::kTarBlockBytes + destination.size(), '\0');
  const std::uint64_t offset = member.place.offset - sources::kTarBlockBytes;
  if (shard.unpacked) {
    shard.unpacked->read_at(offset, std::as_writable_bytes(std::span(bytes)));
  } else {
    storage::read_remote(*shard.plain_tar, offset, std::as_writable_bytes(std::span(bytes)));
  }
  if (!destination.empty()) {
    std::memcpy(destination.data(), &bytes[sources::kTarBlockBytes], destination.size());
  }
  return has_indexed_header(member, bytes);
}

}  // namespace

TarIndex::TarIndex(detail::TarTable table) {
  table.keys.shrink_to_fit();
  table.sample_ends.shrink_to_fit();
  table.members.shrink_to_fit();
  detail::Fingerprint hash;
  hash.add(table.keys.bytes).add(table.keys.ends).add(table.sample_ends).add(table.extensions);
  for (const auto& member : table.members) hash.add(member.extension).add(member.size);
  table.fingerprint = hash.value();
  table_ = std::make_shared<const detail::TarTable>(std::move(table));
}

TarIndex TarIndex::scan(const std::string& pattern, const TarOptions& options) {
  return scan_all({pattern}, options);
}

TarIndex TarIndex::scan_all(const std::vector<std::string>& patterns, const TarOptions& options) {
  if (patterns.empty()) sources::fail("the list of shards is empty.");
  std::vector<std::string> shards;
  for (const std::string& pattern : patterns) {
    std::ranges::move(sources::find_shards(pattern), std::back_inserter(shards));
  }
  return TarIndex(sources::scan_shards(shards, options));
}

TarIndex TarIndex::load(const std::filesystem::path& file, const std::filesystem::path& root,
                        const TarOptions& options) {
  sources::IndexReader reader(file, kTarIndexKind);
  detail::TarTable table;
  table.root = reader.bytes();
  table.shards = reader.pool();
  table.shard_bytes = reader.values<std::uint64_t>();
  table.shard_ends = reader.values<std::uint64_t>();
  table.keys = reader.pool();
  table.sample_ends = reader.values<std::uint64_t>();
  table.members = reader.values<detail::TarTable::Member>();
  table.extensions = reader.texts();
  table.versions =
      reader.version() >= 2 ? reader.texts() : std::vector<std::string>(table.shards.size());
  reader.require_end();
  reader.require(is_sound_table(table));
  // A copy in another place has versions of its own.
  if (sources::move_root(table.root, root)) std::ranges::fill(table.versions, "");
  sources::reopen_shards(table, options);
  return TarIndex(std::move(table));
}

void TarIndex::save(const std::filesystem::path& file) const {
  const bool has_versions =
      !std::ranges::all_of(table_->versions, [](const std::string& one) { return one.empty(); });
  sources::IndexWriter writer(file, kTarIndexKind, has_versions);
  writer.put_path(table_->root);
  writer.put_paths(table_->shards);
  writer.put(table_->shard_bytes);
  writer.put(table_->shard_ends);
  writer.put(table_->keys);
  writer.put(table_->sample_ends);
  writer.put(table_->members);
  writer.put(table_->extensions);
  if (has_versions) writer.put(table_->versions);
  writer.commit();
}

std::size_t TarIndex::size() const noexcept { return table_->keys.size(); }

std::string_view TarIndex::key(std::size_t sample) const {
  sources::check_index(sample, size());
  return table_->keys[sample];
}

std::string TarIndex::describe(std::size_t sample) const {
  const std::string_view name = key(sample);
  const std::string& shard = table_->open_shards[shard_of_sample(*table_, sample)].path;
  return fmt::format("{}: {}", storage::public_path(shard), name);
}

const std::vector<std::string>& TarIndex::extensions() const noexcept { return table_->extensions; }

std::vector<TarMember> TarIndex::members(std::size_t sample) const {
  std::vector<TarMember> result;
  for (const auto& member : members_of_sample(*table_, sample)) {
    result.push_back(public_member(*table_, sample, member));
  }
  return result;
}

std::optional<TarMember> TarIndex::find(std::size_t sample, std::string_view extensions) const {
  const auto candidates = members_of_sample(*table_, sample);
  for (;;) {
    const std::size_t end = extensions.find(';');
    std::string_view wanted = extensions.substr(0, end);
    if (wanted.starts_with('.')) wanted.remove_prefix(1);
    for (const auto& member : candidates) {
      if (std::ranges::equal(table_->extensions[member.extension], wanted,
                             [](char a, char b) { return a == sources::ascii_lower(b); })) {
        return public_member(*table_, sample, member);
      }
    }
    if (end == std::string_view::npos) return std::nullopt;
    extensions.remove_prefix(end + 1);
  }
}

TarMember TarIndex::at(std::size_t sample, std::string_view extensions) const {
  if (const auto member = find(sample, extensions)) return *member;
  std::vector<std::string_view> found;
  for (const TarMember& member : members(sample)) found.push_back(member.extension);
  sources::fail<SampleError>("{} has no member {}. It has: {}.", describe(sample),
                             sources::excerpt(extensions), sources::listed(found));
}

// A shard is opened for each read: no number of shards runs out of descriptors, and nothing is
// shared between threads or lost at a fork.
void TarIndex::read(const TarMember& member, std::span<std::byte> destination) const {
  if (destination.size() > member.size_bytes) {
    sources::fail("cannot read {} bytes of a member of {}.", destination.size(), member.size_bytes);
  }
  const auto& shard = table_->open_shards.at(member.place.shard);
  const bool is_remote = storage::is_url(shard.path);
  if (is_remote || shard.unpacked ? read_cached_member(shard, member, destination)
                                  : read_local_member(shard.path, member, destination)) {
    return;
  }
  constexpr const char* kChanged = "{} has changed since it was indexed.\n  Scan the shards again.";
  if (is_remote) sources::fail<RemoteError>(kChanged, shard.path);
  sources::fail<SampleError>(kChanged, shard.path);
}

void TarIndex::will_need(const TarMember& member) const noexcept {
  if (member.place.shard >= table_->open_shards.size()) return;
  storage::read_ahead(table_->open_shards[member.place.shard].plain_tar->path,
                      member.place.offset - sources::kTarBlockBytes,
                      member.size_bytes + sources::kTarBlockBytes);
}

void TarIndex::locate(const TarMember& member, ByteRanges& ranges) const {
  ranges.push_back({table_->open_shards.at(member.place.shard).plain_tar,
                    member.place.offset - sources::kTarBlockBytes,
                    member.size_bytes + sources::kTarBlockBytes});
}

bool TarIndex::is_remote() const noexcept {
  return std::ranges::any_of(table_->open_shards, [](const auto& shard) {
    return storage::is_url(shard.plain_tar->path);
  });
}

std::uint64_t TarIndex::content_fingerprint(std::size_t reads) const {
  constexpr std::size_t kPieceBytes = 64 << 10;
  constexpr std::size_t kMostMembers = 16;
  detail::Fingerprint hash;
  const std::size_t count = std::min(reads, size());
  for (std::size_t i = 0; i < count; ++i) {
    std::vector<TarMember> all = members(i * size() / count);
    all.resize(std::min(all.size(), kMostMembers));
    for (const TarMember& member : all) {
      std::string bytes(std::min(member.size_bytes, kPieceBytes), '\0');
      read(member, std::as_writable_bytes(std::span(bytes)));
      hash.add(bytes);
    }
  }
  return hash.value();
}

std::uint64_t TarIndex::fingerprint() const noexcept { return table_->fingerprint; }

}  // namespace pinfeed
