#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lists/file_table.hpp"

namespace pinfeed::sources {

/// Turns a list's labels, which are all whole numbers or all class names, into numbers.
class LabelReader {
 public:
  /// With `classes`, every label must be one of them or its number.
  LabelReader(std::string_view file, const std::vector<std::string>& classes);

  void add(std::string_view label, std::size_t line);
  void move_into(detail::FileTable& table);

 private:
  std::optional<std::int64_t> as_number(std::string_view label, std::size_t line) const;
  std::int64_t find_given_class(std::string_view label, std::size_t line) const;
  void number_classes_in_order();

  std::string_view file_;
  std::vector<std::string> classes_;
  std::map<std::string, std::int64_t, std::less<>> numbers_;
  std::vector<std::int64_t> labels_;
  std::string first_label_;
  std::size_t first_line_ = 0;
  bool has_numbers_as_names_ = false;
};

}  // namespace pinfeed::sources
