#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <pinfeed/file_list.hpp>

#include "lists/row_reader.hpp"

namespace pinfeed::sources {

/// A list that is being read.
struct ListSource {
  std::string_view file;
  std::string_view text;
  /// Absolute.
  std::string_view root;
  const ListOptions* options = nullptr;

  /// Whether `name` is a file, as it is written or with other slashes and accents.
  bool has_file(std::string_view name) const;
  bool has_file_as_written(std::string_view name) const;
  /// `name`, with its accents joined or split if only that names a file.
  std::string spelling_on_disk(std::string name) const;
};

/// The image ending with which one of `names` is a file below `folder`, or "" if one is a file as
/// it is.
std::optional<std::string> ending_on_disk(const ListSource& list, std::string_view folder,
                                          const std::vector<std::string>& names);

struct ListLayout {
  char separator = kWholeLine;
  /// The lines before it are a title or the header.
  std::size_t first_line = 1;
  std::optional<Row> header{};
  std::size_t path_column = 0;
  std::optional<std::size_t> label_column{};
  /// A row with more cells has a separator in the wrong place.
  std::size_t columns = 1;
  bool paths_have_extensions = false;
  /// What turns a path into a file's name, where the list gives only IDs.
  std::string missing_ending{};
  /// No header or option says that the label column is one.
  bool are_labels_guessed = false;
};

/// Tries each separator and column on the first rows, and takes the one under which most cells
/// name files. Throws Error if none does, or if the labels could be in several columns.
ListLayout find_layout(const ListSource& list);

/// A name without letter case, spaces and punctuation.
std::string name_key(std::string_view name);

}  // namespace pinfeed::sources
