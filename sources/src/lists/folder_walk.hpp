#pragma once

#include <sys/types.h>

#include <cstddef>
#include <list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <pinfeed/detail/remote.hpp>

#include "index/string_pool.hpp"

namespace pinfeed::sources {

/// How many files there are, and the first of their names.
struct FileTally {
  std::size_t count = 0;
  std::string example{};

  void add(std::string_view name) {
    if (count++ == 0 || name < example) example = name;
  }
};

struct Folder {
  /// From the root, whose own is empty.
  std::string name;
  const Folder* parent = nullptr;
  std::pair<dev_t, ino_t> identity{};
  /// The files that were looked for, in byte order.
  StringPool files{};
  /// For messages: the others, and those of them that are images: of a format that cannot be
  /// read, and of one that is listed only on request.
  FileTally others{};
  FileTally foreign_images{};
  FileTally optional_images{};
};

/// `root`, then every folder below it in no fixed order, read in parallel. Links are followed,
/// except one to a folder that it lies in. Throws Error for a folder that cannot be read.
std::list<Folder> walk_folders(const std::string& root, const std::vector<std::string>& extensions);

/// The same for the keys in a bucket.
std::list<Folder> folders_of_keys(const std::vector<storage::RemoteEntry>& keys,
                                  const std::vector<std::string>& extensions);

}  // namespace pinfeed::sources
