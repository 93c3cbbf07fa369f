#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lists/file_table.hpp"

namespace pinfeed::sources {

/// The label of each class, by its class_spelling(). Throws Error for one that is given twice.
std::map<std::string, std::int64_t> number_classes(const std::vector<std::string>& classes);

/// Whether two of them are named like `train` and `val`, or `train2017` and `test2017`.
bool are_splits(const std::vector<std::string>& classes);

/// Remembers the classes of a source that this process has opened, in place of those that `origin`
/// had before. Unless the user has chosen their numbers, throws Error if the source only lacks some
/// classes of another, and so numbers the rest differently.
void compare_classes(const std::shared_ptr<const detail::FileTable>& table,
                     const std::string& origin, bool are_chosen);

}  // namespace pinfeed::sources
