#pragma once

#include <optional>

#include <pinfeed/detail/csv_reader.hpp>

#include "index/names.hpp"
#include "lists/file_table.hpp"
#include "messages.hpp"

namespace pinfeed::sources {

using detail::CsvRow;

bool is_comment(const CsvRow& row);
bool is_number(std::string_view cell);
bool is_image_or_url(std::string_view cell);
bool has_extension(std::string_view cell);
/// A name without letter case, spaces and punctuation.
std::string name_key(std::string_view name);

/// A list, and how its rows are read. That follows from its text and its options alone.
struct List {
  std::string_view file, text;
  const ListOptions* options = nullptr;
  char separator = ' ';
  /// Between spaces: whether the first cell, and whether the second, may be several words.
  bool joins_path = false, joins_label = false;
  /// The header has no cells if there is none. The samples start at `first`.
  CsvRow header{}, first{};
  std::size_t columns = 0, path = 0;
  std::optional<std::size_t> label{};
  /// Whether no header or option names the label column, and whether the header has a known name.
  bool is_label_unnamed = false, is_header_known = false;
  /// Ends each refusal.
  std::string advice{};

  bool has_ids() const { return !is_image_or_url(first[path]); }
  bool is_like_first(const CsvRow& row) const;
  bool next(detail::CsvReader& reader, CsvRow& row) const;

  void refuse_if(bool is_wrong, std::size_t line, const char* why, const auto&... values) const {
    if (is_wrong) fail_in(fmt::format("{}, line {}", file, line), why + advice, values...);
  }
};

/// Throws Error, naming the option that decides, if the list has two readings.
List find_layout(const List& list);
/// Gives each name that is an ID the extension of its file.
void add_extensions(const List& list, detail::FileTable& table);
/// Each text of a label, with the line on which it first stands.
using FirstLines = std::vector<std::pair<std::string, std::size_t>>;
/// Turns the table's labels from places in `labels` into numbers.
void number_labels(const List& list, const FirstLines& labels, detail::FileTable& table);

}  // namespace pinfeed::sources
