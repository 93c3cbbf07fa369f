#pragma once

#include <sys/types.h>

#include <cstddef>
#include <list>
#include <string>
#include <utility>
#include <vector>

#include "sources/io/string_pool.hpp"

namespace pinfeed::sources {

struct Folder {
  /// From the root, whose own is empty.
  std::string name;
  const Folder* parent = nullptr;
  std::pair<dev_t, ino_t> identity{};
  /// The files that were looked for, in byte order.
  StringPool files{};
  /// For messages: how many others there are, and the name of one.
  std::size_t other_files = 0;
  std::string other_example{};
};

/// `root`, then every folder below it in no fixed order, read in parallel. Links are followed,
/// except one to a folder that it lies in. Throws Error for a folder that cannot be read.
std::list<Folder> walk_folders(const std::string& root, const std::vector<std::string>& extensions);

}  // namespace pinfeed::sources
