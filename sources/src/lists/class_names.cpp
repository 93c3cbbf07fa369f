#include "lists/class_names.hpp"

#include <algorithm>
#include <mutex>
#include <set>

#include <pinfeed/detail/accents.hpp>
#include <pinfeed/detail/parse.hpp>

#include "messages.hpp"

namespace pinfeed::sources {
namespace {

using Labels = std::map<std::string, std::size_t>;

struct Opened {
  std::string origin;
  bool are_chosen = false;
  std::weak_ptr<const detail::FileTable> table;
};

void refuse_shifted_labels(const Labels& some, const std::string& lacking, const Labels& all,
                           const std::string& complete) {
  if (!std::ranges::all_of(some, [&](const auto& one) { return all.contains(one.first); })) return;
  for (const auto& [name, label] : some) {
    if (all.at(name) == label) continue;
    fail(
        "{} has {} of the {} classes of {}, so {} would have the label {} in one and {} in the "
        "other.\n"
        "  Open it with {} set to the other's names, or to its own if the two are unrelated.",
        lacking, some.size(), all.size(), complete, excerpt(name), label, all.at(name),
        option("classes"));
  }
}

}  // namespace

std::map<std::string, std::int64_t> number_classes(const std::vector<std::string>& classes) {
  std::map<std::string, std::int64_t> numbers;
  for (const std::string& name : classes) {
    if (!numbers.emplace(class_spelling(name), std::ssize(numbers)).second) {
      fail("the class {} is given twice.", excerpt(name));
    }
  }
  return numbers;
}

// "train" alone is a class in several well-known data sets, and so are "bullet train" and "test
// tube".
bool are_splits(const std::vector<std::string>& classes) {
  std::set<std::string> names;
  for (const std::string& name : classes) names.insert(detail::ascii_lower(name));
  for (const std::string& name : names) {
    const std::size_t at = name.find("train");
    if (at == std::string::npos) continue;
    const std::string rest = name.substr(at + (name.compare(at, 8, "training") == 0 ? 8 : 5));
    for (const char* other : {"val", "valid", "validation", "test", "testing", "dev", "eval"}) {
      if (names.contains(name.substr(0, at).append(other).append(rest))) return true;
    }
  }
  return false;
}

void compare_classes(const std::shared_ptr<const detail::FileTable>& table,
                     const std::string& origin, bool are_chosen) {
  Labels labels;
  for (std::size_t i = 0; i < table->classes.size(); ++i) {
    labels.emplace(with_joined_accents(table->classes[i]), i);
  }
  if (labels.empty()) return;
  static std::mutex mutex;
  static std::map<Labels, Opened> opened;
  const std::lock_guard lock(mutex);
  // A source that was opened again, or that is gone, no longer counts.
  std::erase_if(opened, [&](const auto& entry) {
    const Opened& one = entry.second;
    std::error_code ignored;
    return (one.origin == origin && !one.are_chosen) ||
           (one.table.expired() && !storage::is_url(one.origin) &&
            !std::filesystem::exists(one.origin, ignored));
  });
  const auto same = opened.find(labels);
  if (!are_chosen && (same == opened.end() || !same->second.are_chosen)) {
    for (const auto& [others, other] : opened) {
      // With no class lacking, only another source's chosen order differs, which counts while it is
      // used.
      const bool is_in_use = !other.table.expired() && same == opened.end();
      if (other.origin == origin || (others.size() == labels.size() && !is_in_use)) continue;
      refuse_shifted_labels(labels, origin, others, other.origin);
      // The validation set may be opened first.
      if (other.are_chosen || other.table.expired()) continue;
      refuse_shifted_labels(others, other.origin, labels, origin);
    }
  }
  Opened& entry = opened.try_emplace(std::move(labels), Opened{origin, false, {}}).first->second;
  entry.are_chosen = entry.are_chosen || are_chosen;
  if (entry.table.expired()) entry.table = table;
}

}  // namespace pinfeed::sources
