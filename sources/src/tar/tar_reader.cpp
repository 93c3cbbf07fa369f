#include "tar/tar_reader.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <unordered_map>

#include <pinfeed/detail/fingerprint.hpp>
#include <pinfeed/detail/gzip.hpp>
#include <pinfeed/detail/parse.hpp>
#include "index/names.hpp"
#include "messages.hpp"

namespace pinfeed::sources {
namespace {

// An archive ends with two blank blocks, and most programs then fill its last record with zeros.
constexpr std::uint64_t kEndMarkerBytes = 2 * kTarBlockBytes;
constexpr std::uint64_t kRecordBytes = 20 * kTarBlockBytes;
constexpr std::uint64_t kMostEndBytes = kRecordBytes + kTarBlockBytes;

std::string_view until_zero(std::string_view text) { return text.substr(0, text.find('\0')); }

/// Octal between spaces or, from 8 GiB on in GNU's format, binary after a byte of 0x80.
std::optional<std::uint64_t> header_number(std::string_view field) {
  if (field.front() == '\x80') {
    std::uint64_t number = 0;
    for (const char byte : field.substr(1)) {
      if (number >> 55 != 0) return std::nullopt;
      number = number << 8 | static_cast<unsigned char>(byte);
    }
    return number;
  }
  field = until_zero(field);
  field.remove_prefix(std::min(field.find_first_not_of(' '), field.size()));
  return field.empty() ? 0
                       : detail::parse_number<std::uint64_t>(field.substr(0, field.find(' ')), 8);
}

struct TarHeader {
  std::string_view block;

  std::string_view name_field() const { return block.substr(0, 100); }
  std::string_view size_field() const { return block.substr(124, 12); }
  char type() const { return block[156]; }
  std::string_view link() const { return until_zero(block.substr(157, 100)); }

  std::string name() const {
    // GNU's format, "ustar  ", keeps other things where POSIX has the prefix.
    const bool is_posix = until_zero(block.substr(257, 6)) == "ustar";
    const std::string_view prefix = is_posix ? until_zero(block.substr(345, 155)) : "";
    return fmt::format("{}{}{}", prefix, prefix.empty() ? "" : "/", until_zero(name_field()));
  }

  bool is_blank() const { return block.find_first_not_of('\0') == std::string_view::npos; }

  /// The sum counts its own field as spaces. Some old programs summed signed bytes.
  bool is_sound() const {
    std::int64_t sum = std::int64_t{8} * ' ';
    std::int64_t high_bytes = 0;
    for (const std::string_view part : {block.substr(0, 148), block.substr(156)}) {
      for (const char c : part) {
        sum += static_cast<unsigned char>(c);
        high_bytes += static_cast<unsigned char>(c) >> 7;
      }
    }
    const auto stored = static_cast<std::int64_t>(header_number(block.substr(148, 8)).value_or(0));
    return (stored == sum || stored == sum - 256 * high_bytes) && header_number(size_field());
  }
};

/// What GNU and pax headers say about the member after them.
struct TarOverrides {
  std::optional<std::string> name;
  std::optional<std::string> link;
  std::optional<std::uint64_t> size;
  bool is_sparse = false;
};

/// Reads records of the form "LENGTH KEY=VALUE\n". False if they are malformed.
bool read_pax_records(std::string_view records, TarOverrides& overrides) {
  while (!records.empty() && records.front() != '\0') {
    const std::size_t space = records.find(' ');
    const std::uint64_t length =
        detail::parse_number<std::uint64_t>(records.substr(0, space), 10).value_or(0);
    if (space == std::string_view::npos || length < space + 2 || length > records.size()) {
      return false;
    }
    const std::string_view record = records.substr(space + 1, length - space - 2);
    if (record.starts_with("path=")) overrides.name = record.substr(5);
    if (record.starts_with("linkpath=")) overrides.link = record.substr(9);
    if (record.starts_with("GNU.sparse.")) overrides.is_sparse = true;
    if (record.starts_with("size=")) {
      overrides.size = detail::parse_number<std::uint64_t>(record.substr(5), 10);
      if (!overrides.size) return false;
    }
    records.remove_prefix(length);
  }
  return true;
}

std::string plain_member_name(std::string_view name) {
  while (name.starts_with('/') || name.starts_with("./")) name.remove_prefix(1);
  return std::string(name);
}

/// States that were saved while symbolic links were no samples fit only shards without them.
bool follows_links() {
  const char* value = std::getenv("PINFEED_SHARD_LINKS");
  return value == nullptr || std::string_view(value) != "0";
}

class TarLister {
 public:
  TarLister(const storage::InputFile& archive, std::string_view shard, std::size_t max_header_bytes,
            bool was_indexed)
      : archive_(&archive),
        shard_(shard),
        max_header_bytes_(max_header_bytes),
        was_indexed_(was_indexed) {}

  std::vector<TarFile> list() {
    require_tar();
    while (offset_ + kTarBlockBytes <= archive_->size_bytes()) {
      const TarHeader header{next_block()};
      if (header.is_blank()) {
        read_blank_block();
      } else if (header.is_sound()) {
        if (blank_bytes_ > 0) start_next_archive();
        read_member(header);
      } else if (blank_bytes_ > 0) {
        fail_at_zeros();
      } else {
        fail_at_damage();
      }
    }
    if (blank_bytes_ == 0 && offset_ != archive_->size_bytes()) fail_at_cut("its last block");
    if (blank_bytes_ == 0 && !was_indexed_) fail_at_cut("an archive that has no end marker");
    if (blank_bytes_ > kMostEndBytes) require_large_record(was_indexed_ || ends_in_data());
    if (!was_indexed_ && follows_links()) resolve_symbolic_links();
    return std::move(files_);
  }

 private:
  void require_tar() const {
    const std::string start = archive_->read_at(0, kTarBlockBytes);
    const TarHeader header{start};
    if (start.size() == kTarBlockBytes && (header.is_blank() || header.is_sound())) return;
    if (const std::string_view packing = storage::foreign_packing(start); !packing.empty()) {
      fail("{} is packed with {}.\n  Make it a plain or gzipped tar file.", shard_, packing);
    }
    fail("{} ({}) is not a tar file.", shard_, detail::format_bytes(archive_->size_bytes()));
  }

  void read_blank_block() {
    /// No tar program pads this much, whatever its record size.
    constexpr std::uint64_t kMostBlankBytes = std::uint64_t{4} << 20;
    if (blank_bytes_ == 0) blank_start_ = offset_ - kTarBlockBytes;
    blank_bytes_ += kTarBlockBytes;
    if (blank_bytes_ > kMostBlankBytes || awaits_member_) fail_at_zeros();
  }

  /// Archives that were joined with cat go on after their ends. Other zeros were once members.
  void start_next_archive() {
    const std::uint64_t end = blank_start_ + blank_bytes_;
    const bool fills_record = blank_bytes_ > kEndMarkerBytes && blank_bytes_ <= kMostEndBytes &&
                              (end - archive_start_) % kRecordBytes == 0;
    if (blank_bytes_ != kEndMarkerBytes && !fills_record) require_large_record(was_indexed_);
    archive_start_ = end;
    blank_bytes_ = 0;
  }

  /// A download nearly always stops inside a member, whose last block then stays blank.
  bool ends_in_data() const {
    return blank_start_ > 0 &&
           !TarHeader{archive_->read_at(blank_start_ - kTarBlockBytes, kTarBlockBytes)}.is_blank();
  }

  /// tar -b pads to a multiple of its record, which is known only if it is a power of two.
  void require_large_record(bool may_be_padding) const {
    const std::uint64_t size = blank_start_ + blank_bytes_ - archive_start_;
    if (!may_be_padding || size % std::bit_ceil(blank_bytes_ - kTarBlockBytes) != 0)
      fail_at_zeros();
  }

  std::string after_last_file() const {
    return files_.empty() ? "" : ", after " + files_.back().name + ",";
  }

  [[noreturn]] void fail_at_zeros() const {
    fail(
        "{} is damaged: at byte {}{} it has zeros in place of members, as an unfinished download "
        "does.\n  Download or copy it again. If it was packed with tar -b, pack it without.",
        shard_, blank_start_, after_last_file());
  }

  [[noreturn]] void fail_at_damage() const {
    fail("{} is damaged: the header at byte {}{} is not valid.\n  Download or copy it again.",
         shard_, offset_ - kTarBlockBytes, after_last_file());
  }

  [[noreturn]] void fail_at_cut(std::string_view inside) const {
    fail("{} is cut short: it ends at byte {}, inside {}.\n  Download or copy it again.", shard_,
         archive_->size_bytes(), inside);
  }

  /// Valid until the next call. Small members share one read.
  std::string_view next_block() {
    constexpr std::size_t kWindowBytes = 8192;
    if (offset_ + kTarBlockBytes > window_offset_ + window_.size()) {
      window_ = archive_->read_at(offset_, kWindowBytes);
      window_offset_ = offset_;
    }
    offset_ += kTarBlockBytes;
    return std::string_view(window_).substr(offset_ - kTarBlockBytes - window_offset_,
                                            kTarBlockBytes);
  }

  void skip_data(std::uint64_t size, std::string_view name) {
    if (size > archive_->size_bytes() - offset_) fail_at_cut(name);
    offset_ += (size + kTarBlockBytes - 1) / kTarBlockBytes * kTarBlockBytes;
  }

  void read_overrides(char type, std::uint64_t size) {
    if (size > max_header_bytes_) {
      fail("{} has a header of {} at byte {}, and the limit is {}.\n  Raise {}.", shard_,
           detail::format_bytes(size), offset_, detail::format_bytes(max_header_bytes_),
           detail::limit_option("max_header_bytes"));
    }
    if (size > archive_->size_bytes() - offset_) fail_at_cut("a header");
    const std::string text = archive_->read_at(offset_, size);
    if (type == 'L') {
      overrides_.name = until_zero(text);
    } else if (type == 'K') {
      overrides_.link = until_zero(text);
    } else if (!read_pax_records(text, overrides_)) {
      fail_at_damage();
    }
    skip_data(size, "a header");
  }

  void read_member(const TarHeader& header) {
    const char type = header.type();
    const std::uint64_t stated_size = header_number(header.size_field()).value_or(0);
    awaits_member_ = type == 'L' || type == 'K' || type == 'x' || type == 'X';
    if (awaits_member_) {
      read_overrides(type, stated_size);
      return;
    }
    const TarOverrides overrides = std::exchange(overrides_, {});
    const std::string name = plain_member_name(overrides.name.value_or(header.name()));
    const std::string link = overrides.link.value_or(std::string(header.link()));
    count_name(name);
    count_name(link);
    const std::uint64_t size = overrides.size.value_or(stated_size);
    if (type == 'S' || overrides.is_sparse) {
      fail("{}: {} is stored as a sparse file.\n  Pack it without --sparse.", shard_, name);
    }
    if (type == '0' || type == '\0' || type == '7') {
      files_.push_back({name, offset_, size, tar_header_check(header.block)});
    } else if (type == '1') {
      add_hard_link(name, plain_member_name(link));
    } else if (type == '2') {
      const auto target = std::filesystem::path(name).parent_path() / link;
      targets_[files_.size()] = plain_member_name(target.lexically_normal().native());
      files_.push_back({.name = name, .is_symbolic_link = true});
    }
    // Links, devices and folders have no data, whatever their size says.
    if (type < '1' || type > '6') skip_data(size, name);
  }

  /// Long names pack so well that a small gzipped shard could fill the memory with them.
  void count_name(std::string_view name) {
    constexpr std::size_t kUsualBytes = 256;
    constexpr std::size_t kMostExtraBytes = std::size_t{16} << 20;
    extra_name_bytes_ += name.size() - std::min(name.size(), kUsualBytes);
    if (extra_name_bytes_ <= kMostExtraBytes || was_indexed_) return;
    fail(
        "{} has too many long names: past {} bytes each, the limit is {} a shard.\n  Pack it with "
        "shorter names.",
        shard_, kUsualBytes, detail::format_bytes(kMostExtraBytes));
  }

  /// The last file of that name so far.
  std::optional<std::size_t> find(const std::string& name) {
    for (; indexed_files_ < files_.size(); ++indexed_files_) {
      by_name_[files_[indexed_files_].name] = indexed_files_;
    }
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? std::nullopt : std::optional(found->second);
  }

  void add_hard_link(const std::string& name, const std::string& target) {
    const std::optional<std::size_t> found = find(target);
    if (!found) {
      fail("{}: {} is a link to {}, which is not in it.\n  Pack it with --hard-dereference.",
           shard_, name, target);
    }
    TarFile file = files_[*found];
    if (file.is_symbolic_link) targets_[files_.size()] = target;
    file.name = name;
    files_.push_back(std::move(file));
  }

  void resolve_symbolic_links() {
    constexpr int kMostLinksInARow = 40;
    for (const auto& [link, target] : targets_) {
      TarFile& file = files_[link];
      if (is_hidden_member(file.name)) continue;
      std::optional<std::size_t> found = link;
      for (int links = 0; found && files_[*found].is_symbolic_link; ++links) {
        found = links < kMostLinksInARow ? find(targets_.at(*found)) : std::nullopt;
      }
      if (!found) {
        fail("{}: {} is a symbolic link to {}, which is no file in it.\n  Pack it with tar -h.",
             shard_, file.name, target);
      }
      const TarFile& real = files_[*found];
      file = {file.name, real.offset, real.size, real.header_check};
      if (static std::atomic_flag is_said; is_said.test_and_set()) continue;
      report(LogLevel::info,
             "{} has symbolic links, which are read as their files. A resume state that was saved "
             "without them needs PINFEED_SHARD_LINKS=0.",
             shard_);
    }
  }

  const storage::InputFile* archive_;
  std::string_view shard_;
  std::size_t max_header_bytes_;
  bool was_indexed_;
  std::uint64_t offset_ = 0;
  std::string window_;
  std::uint64_t window_offset_ = 0;
  /// Of the last archive, where several were joined.
  std::uint64_t archive_start_ = 0;
  /// The blank blocks since the last member.
  std::uint64_t blank_start_ = 0;
  std::uint64_t blank_bytes_ = 0;
  bool awaits_member_ = false;
  TarOverrides overrides_;
  std::vector<TarFile> files_;
  /// Filled only once there is a link.
  std::unordered_map<std::string, std::size_t> by_name_;
  std::size_t indexed_files_ = 0;
  /// Of the files that are symbolic links.
  std::map<std::size_t, std::string> targets_;
  std::size_t extra_name_bytes_ = 0;
};

}  // namespace

std::vector<TarFile> list_tar(const storage::InputFile& archive, std::string_view shard,
                              std::size_t max_header_bytes, bool was_indexed) {
  return TarLister(archive, shard, max_header_bytes, was_indexed).list();
}

bool is_hidden_member(std::string_view name) {
  for (std::size_t start = 0;;) {
    const std::size_t slash = name.find('/', start);
    const std::string_view part = name.substr(start, slash - start);
    const bool is_metadata = start == 0 && part.starts_with("__") && part.ends_with("__");
    if (is_metadata || (is_ignored_name(part) && part != "." && part != "..")) return true;
    if (slash == std::string_view::npos) return false;
    start = slash + 1;
  }
}

std::uint32_t tar_header_check(std::string_view block) noexcept {
  const TarHeader header{block};
  return static_cast<std::uint32_t>(
      detail::Fingerprint().add(header.name_field()).add(header.size_field()).value());
}

}  // namespace pinfeed::sources
