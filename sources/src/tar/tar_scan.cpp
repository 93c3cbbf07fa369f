#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <exception>
#include <span>
#include <unordered_map>
#include <utility>

#include <pinfeed/detail/gzip.hpp>
#include <pinfeed/detail/parallel_scope.hpp>
#include <pinfeed/detail/read_scope.hpp>
#include <pinfeed/remote_error.hpp>

#include "index/names.hpp"
#include "messages.hpp"
#include "tar/tar_reader.hpp"
#include "tar/tar_table.hpp"

namespace pinfeed::sources {
namespace {

/// Runs in parallel, yet always reports the first shard that fails.
template <class Work>
void for_each_shard(const detail::TarTable& table, const Work& work) {
  const std::size_t count = table.open_shards.size();
  if (std::ranges::any_of(table.open_shards, is_url, &detail::TarTable::OpenShard::path)) {
    storage::for_each_over_network(count, work);
    return;
  }
  std::vector<std::exception_ptr> errors(count);
  detail::run_in_parallel_scope(0, [&] {
    tbb::parallel_for(
        std::size_t{0}, count,
        [&](std::size_t shard) {
          try {
            work(shard);
          } catch (const Error&) {
            errors[shard] = std::current_exception();
          }
        },
        tbb::simple_partitioner());
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

/// Fills in a shard whose path is known, and passes its plain tar to `use`. Returns its version.
template <class Use>
std::string open_shard(detail::TarTable::OpenShard& shard, const TarOptions& options,
                       const Use& use) {
  storage::InputFile file(shard.path, options.cache_folder);
  if (storage::is_gzip(file.read_at(0, 2))) {
    shard.unpacked = std::make_shared<const storage::UnpackedCopy>(file, options.cache_folder,
                                                                   options.max_unpacked_bytes);
    shard.plain_tar = std::make_shared<storage::Object>(storage::Object{shard.unpacked->path()});
    use(storage::InputFile(*shard.unpacked));
  } else {
    shard.plain_tar = file.remote()
                          ? file.remote()
                          : std::make_shared<storage::Object>(storage::Object{shard.path});
    use(file);
  }
  return file.remote() ? file.remote()->version : "";
}

/// Where the key ends, or npos for a file that belongs to no sample.
std::size_t key_length(std::string_view name) {
  return is_hidden_member(name) ? std::string_view::npos : name.find('.', name.rfind('/') + 1);
}

/// Numbers the extensions of a table as they first appear.
class ExtensionNumbers {
 public:
  explicit ExtensionNumbers(detail::TarTable& table) : names_(&table.extensions) {}

  std::uint32_t operator()(const std::string& extension) {
    const auto [entry, is_new] = numbers_.try_emplace(extension, numbers_.size());
    if (is_new) names_->push_back(extension);
    return entry->second;
  }

 private:
  std::vector<std::string>* names_;
  std::unordered_map<std::string, std::uint32_t> numbers_;
};

/// Puts the samples in the order of their first members, wherever the others lie.
void group_members(const std::vector<TarFile>& files, std::string_view shard,
                   detail::TarTable& table) {
  struct Grouped {
    std::size_t sample;
    detail::TarTable::Member member;
  };
  std::vector<Grouped> grouped;
  std::unordered_map<std::string_view, std::size_t> samples;
  ExtensionNumbers extension_number(table);
  for (const TarFile& file : files) {
    const std::string_view name = file.name;
    const std::size_t length = key_length(name);
    if (length == std::string_view::npos || file.is_symbolic_link) continue;
    const auto [sample, is_new] = samples.try_emplace(name.substr(0, length), samples.size());
    if (is_new) table.keys.push_back(sample->first);
    const std::uint32_t extension = extension_number(ascii_lower(name.substr(length + 1)));
    grouped.push_back({sample->second, {file.offset, file.size, extension, file.header_check}});
  }

  const auto place = [](const Grouped& one) { return std::pair(one.sample, one.member.extension); };
  std::ranges::sort(grouped, {}, place);
  if (const auto twice = std::ranges::adjacent_find(grouped, {}, place); twice != grouped.end()) {
    fail("{} holds {}.{} twice.\n  Give each sample a key of its own.", shard,
         table.keys[twice->sample], table.extensions[twice->member.extension]);
  }
  table.sample_ends.resize(samples.size());
  table.members.reserve(grouped.size());
  for (const Grouped& one : grouped) {
    table.members.push_back(one.member);
    table.sample_ends[one.sample] = table.members.size();
  }
}

void append_shard(const detail::TarTable& shard, ExtensionNumbers& extension_number,
                  detail::TarTable& table) {
  for (std::size_t i = 0; i < shard.keys.size(); ++i) {
    table.keys.push_back(shard.keys[i]);
    table.sample_ends.push_back(table.members.size() + shard.sample_ends[i]);
  }
  std::vector<std::uint32_t> numbers;
  numbers.reserve(shard.extensions.size());
  for (const std::string& name : shard.extensions) numbers.push_back(extension_number(name));
  for (detail::TarTable::Member member : shard.members) {
    member.extension = numbers[member.extension];
    table.members.push_back(member);
  }
  table.shard_ends.push_back(table.keys.size());
}

/// An index of an unfinished download lacks the members that were still zeros, though the size
/// fits. So a shard is listed again if its members leave more room than headers and padding take.
void require_no_new_members(const detail::TarTable& table, std::size_t shard,
                            const storage::InputFile& archive) {
  constexpr std::uint64_t kWidestGapBytes = 16 << 10;
  const auto members_before = [&](std::uint64_t sample) {
    return sample == 0 ? 0 : table.sample_ends[sample - 1];
  };
  const std::uint64_t first = members_before(shard == 0 ? 0 : table.shard_ends[shard - 1]);
  const std::uint64_t count = members_before(table.shard_ends[shard]) - first;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> ranges{{0, 0}, {archive.size_bytes(), 0}};
  for (const auto& member : std::span(table.members).subspan(first, count)) {
    ranges.emplace_back(member.offset, member.offset + member.size);
  }
  std::ranges::sort(ranges);
  const auto lie_apart = [](const auto& one, const auto& next) {
    return next.first > one.second + kWidestGapBytes;
  };
  if (std::ranges::adjacent_find(ranges, lie_apart) == ranges.end()) return;

  const std::string& path = table.open_shards[shard].path;
  std::uint64_t found = 0;
  std::uint64_t links = 0;
  for (const TarFile& file : list_tar(archive, path, table.options.max_header_bytes, true)) {
    if (key_length(file.name) != std::string_view::npos) ++(file.is_symbolic_link ? links : found);
  }
  // An older index has no symbolic links.
  if (found != count && found + links != count) {
    fail("{} has {} members, and had {} when it was indexed.\n  Scan the shards again.", path,
         found + links, count);
  }
}

void warn_of_empty_shards(const detail::TarTable& table) {
  std::vector<std::string_view> empty;
  for (std::size_t i = 0; i < table.shards.size(); ++i) {
    if (table.shard_ends[i] == (i == 0 ? 0 : table.shard_ends[i - 1])) {
      empty.push_back(table.shards[i]);
    }
  }
  if (!empty.empty()) report(LogLevel::warning, "there are no samples in {}.", listed(empty, 3));
}

/// A root holds a query only if all shards share it. Otherwise they keep their whole URLs.
void choose_root(detail::TarTable& table) {
  StringPool urls;
  for (const auto& shard : table.open_shards) urls.push_back(storage::unsigned_url(shard.path));
  const auto query_of = [&](std::size_t i) {
    return is_url(urls[i]) ? storage::split_url(urls[i]).query : "";
  };
  table.root = remove_common_folder(table.shards);
  const std::string_view shared = is_url(table.root) ? query_of(0) : "";
  for (std::size_t i = 0; i < urls.size(); ++i) {
    if (query_of(i) == shared) continue;
    table.root = "/";
    table.shards = std::move(urls);
    return;
  }
  table.root += shared;
}

}  // namespace

detail::TarTable scan_shards(const std::vector<std::string>& shards, const TarOptions& options) {
  detail::TarTable table;
  table.options = options;
  for (const std::string& shard : shards) {
    table.open_shards.push_back({is_url(shard) ? shard : absolute_folder(shard), nullptr});
    table.shards.push_back(storage::public_path(table.open_shards.back().path));
  }
  table.versions.resize(shards.size());
  table.shard_bytes.resize(shards.size());
  std::vector<detail::TarTable> parts(shards.size());
  for_each_shard(table, [&](std::size_t i) {
    table.versions[i] =
        open_shard(table.open_shards[i], options, [&](const storage::InputFile& archive) {
          table.shard_bytes[i] = archive.size_bytes();
          group_members(list_tar(archive, shards[i], options.max_header_bytes), shards[i],
                        parts[i]);
        });
  });

  ExtensionNumbers extension_number(table);
  for (detail::TarTable& part : parts) {
    append_shard(std::exchange(part, {}), extension_number, table);
  }
  if (table.keys.size() == 0) {
    fail(
        "there are no samples in {}.\n  Looked for: files named KEY.EXTENSION, except hidden ones.",
        listed(shards, 3));
  }
  warn_of_empty_shards(table);
  choose_root(table);
  return table;
}

void reopen_shards(detail::TarTable& table, const TarOptions& options) {
  table.options = options;
  for (std::size_t i = 0; i < table.shards.size(); ++i) {
    table.open_shards.push_back({path_below(table.root, table.shards[i]), nullptr});
  }
  for_each_shard(table, [&](std::size_t i) {
    const std::string& shard = table.open_shards[i].path;
    if (std::error_code ignored; !is_url(shard) && !std::filesystem::exists(shard, ignored)) {
      fail("the indexed shard {} is not there.\n  Set {} to the folder that holds {}.", shard,
           option("root"), table.shards[i]);
    }
    std::uint64_t size = 0;
    const std::string version =
        open_shard(table.open_shards[i], options, [&](const storage::InputFile& tar) {
          size = tar.size_bytes();
          if (size == table.shard_bytes[i]) require_no_new_members(table, i, tar);
        });
    if (const std::string saved = std::exchange(table.versions[i], version);
        !saved.empty() && saved != version) {
      fail<RemoteError>(
          "{} has changed since it was indexed: its version was {}, and is {}.\n  Scan the shards "
          "again.",
          shard, saved, version);
    }
    if (size != table.shard_bytes[i]) {
      fail("{} has {} bytes, and had {} when it was indexed.\n  Scan the shards again.", shard,
           size, table.shard_bytes[i]);
    }
  });
}

}  // namespace pinfeed::sources
