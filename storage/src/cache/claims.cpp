#include "cache/claims.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <random>
#include <vector>

#include "cache/cache_file.hpp"

namespace pinfeed::storage {
namespace {

constexpr std::string_view kClaimsEnding = ".claims";

/// Passes on the files that are locked, and removes the others.
template <class Visit>
void for_each_living(const std::filesystem::path& folder, const Visit& visit) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error); entry != end(entry);
       entry.increment(error)) {
    if (entry->path().extension() != kClaimsEnding) continue;
    const FileDescriptor file(open_entry(entry->path()));
    if (flock(file.get(), LOCK_SH | LOCK_NB) == 0) {
      unlink(entry->path().c_str());
    } else {
      visit(file);
    }
  }
}

}  // namespace

void Claims::add(std::uint64_t name, int holds) {
  if (!file_) {
    std::error_code ignored;
    std::filesystem::create_directories(folder_, ignored);
    for_each_living(folder_, [](const FileDescriptor& /*file*/) {});
    std::random_device random;
    // It gets its ending once it is locked, or another process might remove it.
    const std::string path = folder_ / fmt::format("{:08x}{:08x}", random(), random());
    file_.emplace(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
    flock(file_->get(), LOCK_EX | LOCK_NB);
    std::filesystem::rename(path, path + std::string(kClaimsEnding), ignored);
  }
  const auto [claim, is_new] = claims_.try_emplace(name, Claim{end_});
  claim->second.holds += holds;
  if (is_new) write(name, std::exchange(end_, end_ + sizeof name));
}

void Claims::let_go(std::uint64_t name) {
  const auto claim = claims_.find(name);
  if (claim == claims_.end() || --claim->second.holds > 0) return;
  write(0, claim->second.offset);
  claims_.erase(claim);
}

void Claims::drop_unheld() {
  std::erase_if(claims_, [](const auto& claim) { return claim.second.holds == 0; });
  end_ = 0;
  for (auto& [name, claim] : claims_) {
    claim.offset = std::exchange(end_, end_ + sizeof name);
    write(name, claim.offset);
  }
  if (file_) [[maybe_unused]]
    const int result = ftruncate(file_->get(), static_cast<off_t>(end_));
}

std::unordered_set<std::uint64_t> Claims::of_all_processes() const {
  std::unordered_set<std::uint64_t> all;
  // This process's file may be gone, or on a disk that was full.
  for (const auto& [name, claim] : claims_) all.insert(name);
  for_each_living(folder_, [&](const FileDescriptor& file) {
    const auto bytes = static_cast<std::size_t>(std::max<off_t>(lseek(file.get(), 0, SEEK_END), 0));
    std::vector<std::uint64_t> names(bytes / sizeof(std::uint64_t));
    read_exactly(file, std::as_writable_bytes(std::span(names)), 0);
    all.insert(names.begin(), names.end());
  });
  return all;
}

// If it fails, another process may evict the entry, which is then fetched again.
void Claims::write(std::uint64_t name, std::uint64_t offset) const {
  if (file_) write_exactly(file_->get(), std::as_bytes(std::span(&name, 1)), offset);
}

}  // namespace pinfeed::storage
