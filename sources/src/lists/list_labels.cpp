#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

#include <pinfeed/detail/accents.hpp>

#include "lists/class_names.hpp"
#include "lists/list.hpp"

namespace pinfeed::sources {
namespace {

std::optional<std::int64_t> as_number(const List& list, const std::string& label,
                                      std::size_t line) {
  std::string text = label.substr(label.starts_with('+') ? 1 : 0);
  if (const auto number = detail::parse_number<std::int64_t>(text)) return number;
  // Spreadsheets and NumPy write 3 as 3.0, 3,00 or 3.0e+00. But 3.000 may be three thousand.
  const bool has_exponent = ascii_lower(text).find("e+") < text.size();
  if (text.find_first_not_of(has_exponent ? "0123456789.,-eE+" : "0123456789.,- ") < text.size() ||
      text.find_first_of("0123456789") > text.size() || text.find('-', 1) < text.size())
    return std::nullopt;
  std::ranges::replace(text, ',', '.');
  const double value = detail::parse_number<double>(text).value_or(0.5);
  const bool is_whole = value == std::floor(value) && std::abs(value) <= 0x1p53;
  list.refuse_if(!is_whole || (text.ends_with(".000") && value != 0), line,
                 "the label {} is not plainly one whole number.\n  Write it with digits alone or, "
                 "if it is a name, list the names in `classes`.",
                 label);
  return static_cast<std::int64_t>(value);
}

/// In code-point order. Empty if the labels are numbers.
std::vector<std::string> class_names(const List& list, const FirstLines& labels) {
  static const std::set<std::string> kGaps{"NA", "N/A", "#N/A", "n/a", "NaN", "nan", "NULL"};
  const bool are_numbers = as_number(list, labels[0].first, labels[0].second).has_value();
  std::map<std::string, std::string> spellings;
  std::set<std::string> names;
  for (const auto& [label, line] : labels) {
    list.refuse_if(as_number(list, label, line).has_value() != are_numbers || kGaps.contains(label),
                   line,
                   "the label {} may be missing or mistyped, as the first is {}.\n  Correct it or, "
                   "if each is a class, list the names in `classes`.",
                   label, labels[0].first);
    if (are_numbers) continue;
    std::string key = name_key(with_folded_case(label)) + (label.ends_with('-') ? "-" : "");
    for (const char sign : label) key.append(std::strchr("+#<>", sign) != nullptr ? 1 : 0, sign);
    const auto [other, is_new] = spellings.emplace(key, label);
    list.refuse_if(!is_new && !other->first.empty(), line,
                   "{} and {} differ only in letter case or punctuation.\n  Correct one or, if "
                   "each is a class, list the names in `classes`.",
                   label, other->second);
    names.insert(label);
  }
  return {names.begin(), names.end()};
}

}  // namespace

void number_labels(const List& list, const FirstLines& labels, detail::FileTable& table) {
  const std::vector<std::string>& given = list.options->classes;
  table.classes = given.empty() ? class_names(list, labels) : given;
  if (list.is_label_unnamed && given.empty()) {
    // Labels repeat. Row numbers, IDs and captions do not, and a number after its path is none.
    const bool is_plain = *list.label > list.path && table.classes.empty() && !list.has_ids();
    const bool is_unique = labels.size() == table.names.size() && labels.size() >= 16;
    list.refuse_if((is_unique && !is_plain) || are_splits(table.classes), list.first.line,
                   "column {} may hold row numbers, IDs, captions or splits.\n  Set `label_column` "
                   "to the labels' column, or to \"-\" for none.",
                   *list.label + 1);
  }
  const std::map<std::string, std::int64_t> classes = number_classes(table.classes);
  // Among classes that are named 1 to 10, a 0 is a mistake and not the first of them.
  const auto places = std::ranges::any_of(given, is_number) ? 0 : std::ssize(given);
  std::vector<std::int64_t> numbers;
  for (const auto& [label, line] : labels) {
    list.refuse_if(!list.is_header_known && label == list.header[*list.label], list.header.line,
                   "{} may be a title or a sample.\n  Put \"# \" before it, or add the extension.",
                   list.header.text);
    const auto number = classes.contains(label) ? std::nullopt : as_number(list, label, line);
    const auto known = classes.find(number ? std::to_string(*number) : label);
    numbers.push_back(known != classes.end() ? known->second : number.value_or(-1));
    list.refuse_if(!given.empty() && known == classes.end() &&
                       (numbers.back() < 0 || numbers.back() >= places),
                   line, "the label {} is none of the {} in `classes`.", label, given.size());
  }
  for (std::int64_t& label : table.labels) label = numbers[static_cast<std::size_t>(label)];
}

}  // namespace pinfeed::sources
