#include "tags.hpp"

#include <pthread.h>

#include <deque>
#include <mutex>
#include <unordered_map>
#include <utility>

#include <pinfeed/memory_tag.hpp>

namespace pinfeed {
namespace detail {
namespace {

struct TagTable {
  std::mutex mutex;
  // A deque never moves its elements, which the keys of `ids` point into.
  std::deque<std::string> names{""};
  std::unordered_map<std::string_view, TagId> ids{{"", 0}};
};

TagTable& tag_table() {
  static auto* const table = new TagTable;
  return *table;
}

// A forked child gets the table whole and unlocked.
[[maybe_unused]] const int kTagForkHandlers =
    pthread_atfork([] { tag_table().mutex.lock(); }, [] { tag_table().mutex.unlock(); },
                   [] { tag_table().mutex.unlock(); });

}  // namespace

TagId intern_tag(std::string_view name) {
  TagTable& table = tag_table();
  const std::lock_guard lock(table.mutex);
  if (const auto found = table.ids.find(name); found != table.ids.end()) return found->second;
  const auto id = static_cast<TagId>(table.names.size());
  table.ids.emplace(table.names.emplace_back(name), id);
  return id;
}

const std::string& tag_name(TagId tag) {
  const std::lock_guard lock(tag_table().mutex);
  return tag_table().names[tag];
}

}  // namespace detail

MemoryTag::MemoryTag(std::string_view name)
    : outer_(std::exchange(detail::current_tag, detail::intern_tag(name))) {}

MemoryTag::~MemoryTag() { detail::current_tag = outer_; }

}  // namespace pinfeed
