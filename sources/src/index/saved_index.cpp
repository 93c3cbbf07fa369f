#include "index/saved_index.hpp"

#include <zlib.h>

#include <algorithm>

#include <pinfeed/detail/parse.hpp>

#include "messages.hpp"

namespace pinfeed::sources {
namespace {

constexpr int kIndexVersion = 2;

std::uint32_t extend_checksum(std::uint32_t checksum, std::string_view bytes) {
  // zlib starts anew when it is given a null pointer.
  if (bytes.empty()) return checksum;
  return static_cast<std::uint32_t>(
      crc32_z(checksum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

template <class T>
std::string_view object_bytes(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace

IndexWriter::IndexWriter(std::string path, std::string_view kind, bool has_versions)
    : file_(std::move(path), {.sync = true}) {
  append(fmt::format("pinfeed {} {}\n", kind, has_versions ? kIndexVersion : 1));
}

void IndexWriter::append(std::string_view bytes) {
  checksum_ = extend_checksum(checksum_, bytes);
  file_.write(bytes);
}

std::string IndexWriter::public_path(std::string_view path) {
  std::string open = storage::storable_url(path);
  if (open != path && !std::exchange(has_left_out_secrets_, true)) {
    report(LogLevel::warning,
           "the index is saved without the password or signature of URLs such as {}. If the server "
           "needs them, put them in root when you load it.",
           open);
  }
  return open;
}

void IndexWriter::put_path(std::string_view path) { put(public_path(path)); }

void IndexWriter::put_paths(const StringPool& paths) {
  StringPool open;
  for (std::size_t i = 0; i < paths.size(); ++i) open.push_back(public_path(paths[i]));
  put(open);
}

void IndexWriter::put(std::string_view bytes) {
  append(object_bytes(std::uint64_t{bytes.size()}));
  append(bytes);
}

void IndexWriter::put(const StringPool& pool) {
  put(pool.bytes);
  put(pool.ends);
}

void IndexWriter::put(const std::vector<std::string>& texts) {
  StringPool pool;
  for (const std::string& text : texts) pool.push_back(text);
  put(pool);
}

void IndexWriter::commit() {
  file_.write(object_bytes(checksum_));
  file_.commit();
}

IndexReader::IndexReader(std::string path, std::string_view kind)
    : path_(std::move(path)), mapping_(storage::InputFile(path_).map()), rest_(mapping_.bytes) {
  const std::string start = fmt::format("pinfeed {} ", kind);
  if (!rest_.starts_with(start)) {
    fail("{} is not a saved {}: it does not start with \"{}\".", path_, kind, start);
  }
  const std::size_t line_end = rest_.substr(0, start.size() + 10).find('\n');
  require(line_end != std::string_view::npos && rest_.size() > line_end + sizeof(std::uint32_t));
  const std::string_view version = rest_.substr(start.size(), line_end - start.size());
  version_ = detail::parse_number<int>(version).value_or(0);
  if (version_ < 1 || version_ > kIndexVersion) {
    fail(
        "{} has format version {}, and this pinfeed reads versions 1 to {}.\n"
        "  Upgrade pinfeed, or scan the data and save it again.",
        path_, version, kIndexVersion);
  }
  rest_.remove_suffix(sizeof(std::uint32_t));
  require(mapping_.bytes.ends_with(object_bytes(extend_checksum(0, rest_))));
  rest_.remove_prefix(line_end + 1);
}

std::string_view IndexReader::bytes() {
  std::uint64_t size = 0;
  require(rest_.size() >= sizeof size);
  std::memcpy(&size, rest_.data(), sizeof size);
  rest_.remove_prefix(sizeof size);
  require(size <= rest_.size());
  const std::string_view section = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return section;
}

StringPool IndexReader::pool() {
  StringPool result{std::string(bytes()), values<std::uint64_t>()};
  require(std::ranges::is_sorted(result.ends) &&
          (result.ends.empty() ? 0 : result.ends.back()) == result.bytes.size());
  return result;
}

std::vector<std::string> IndexReader::texts() {
  const StringPool all = pool();
  std::vector<std::string> result;
  result.reserve(all.size());
  for (std::size_t i = 0; i < all.size(); ++i) result.emplace_back(all[i]);
  return result;
}

void IndexReader::require(bool is_sound) const {
  if (!is_sound) fail("{} is damaged or cut short.\n  Scan the data and save it again.", path_);
}

}  // namespace pinfeed::sources
