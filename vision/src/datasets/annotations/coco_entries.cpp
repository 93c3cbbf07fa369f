#include "datasets/annotations/coco_entries.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include <nlohmann/json.hpp>

namespace pinfeed::vision::detail {
namespace {

constexpr std::array<std::string_view, 3> kCocoLists{"images", "annotations", "categories"};
constexpr std::array<std::string_view, 13> kCocoMembers{
    "id",          "file_name", "coco_url", "width",     "height",        "name",        "image_id",
    "category_id", "bbox",      "iscrowd",  "keypoints", "segments_info", "segmentation"};

/// The same text with a longer life, or nothing.
std::string_view known_name(std::span<const std::string_view> names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? std::string_view() : *found;
}

/// Python's json module writes these words, and reads them, although JSON has none of them.
std::string with_null_for_non_numbers(std::string_view json) {
  std::string text;
  text.reserve(json.size());
  for (bool is_quoted = false; !json.empty();) {
    std::size_t length = is_quoted && json[0] == '\\' ? 2 : 1;
    std::string_view piece = json.substr(0, length);
    is_quoted = is_quoted != (json[0] == '"');
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (is_quoted || !json.starts_with(word)) continue;
      length = word.size();
      piece = "null";
    }
    text += piece;
    json.remove_prefix(std::min(length, json.size()));
  }
  return text;
}

/// The handler of the parser's events. Depths count the open objects and lists.
class CocoEvents {
 public:
  using Json = nlohmann::json;

  explicit CocoEvents(const std::function<void(const CocoEntry&)>& take) : take_(&take) {}

  bool null() { return add({}); }
  bool boolean(bool value) { return add(std::int64_t{value ? 1 : 0}); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) {
    return value > INT64_MAX ? add(std::to_string(value)) : add(static_cast<std::int64_t>(value));
  }
  bool number_float(double value, const std::string& text) {
    const bool is_whole =
        std::fabs(value) >= 0x1p63 && text.find_first_of(".eE") == std::string::npos;
    return is_whole ? add(text) : add(value);
  }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(Json::binary_t& /*value*/) { return true; }

  bool start_object(std::size_t /*size*/) { return open(false); }
  bool start_array(std::size_t /*size*/) { return open(true); }
  bool end_array() { return --depth_ >= 0; }

  bool end_object() {
    if (depth_-- == kInEntry && !entry_.list.empty()) {
      (*take_)(entry_);
      ++entry_.position;
    }
    return true;
  }

  bool key(const std::string& name) {
    if (depth_ == kInFile) {
      entry_.list = known_name(kCocoLists, name);
      entry_.position = 0;
      member_ = nullptr;
      if (!entry_.list.empty() && !seen_.insert(entry_.list).second)
        throw CocoFault{fmt::format("it has \"{}\" twice", name)};
    } else if (depth_ == kInEntry && !entry_.list.empty()) {
      start_member(known_name(kCocoMembers, name));
    } else if (is_in_outline()) {
      entry_.outline.start_member(name);
    }
    return true;
  }

  [[noreturn]] static bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                                       const Json::exception& error) {
    // The library's text has a code, the line and column, and all of the last token.
    const std::string_view cause = error.what();
    throw CocoFault{
        fmt::format("it is not valid JSON: {}", cause.substr(cause.find("] ") + 2, 240))};
  }

 private:
  static constexpr int kInFile = 1;
  static constexpr int kInList = 2;
  static constexpr int kInEntry = 3;
  static constexpr int kDeepest = 64;

  bool is_in_outline() const { return member_ != nullptr && member_->key == kCocoMembers.back(); }

  /// Of two with one name the last counts, as in Python.
  void start_member(std::string_view name) {
    std::erase_if(entry_.members, [&](const CocoEntry::Member& one) { return one.key == name; });
    member_ = name.empty() ? nullptr : &entry_.members.emplace_back(CocoEntry::Member{name});
    if (is_in_outline()) entry_.outline.clear();
  }

  void check_place(bool is_list, bool is_object) const {
    if (depth_ == kInFile && !is_list)
      throw CocoFault{fmt::format("\"{}\" must be a list", entry_.list)};
    if (depth_ == kInList && !is_object)
      throw CocoFault{fmt::format("{}[{}] must be an object", entry_.list, entry_.position)};
  }

  bool open(bool is_list) {
    if (depth_ == 0 && is_list)
      throw CocoFault{"it is a list, as COCO's results are. Give the file of annotations"};
    if (!entry_.list.empty()) check_place(is_list, !is_list);
    if (depth_ == kInList) {
      entry_.members.clear();
      entry_.outline.clear();
      member_ = nullptr;
    } else if (is_in_outline()) {
      entry_.outline.start_list();
    } else if (member_ != nullptr) {
      (is_list && depth_ == kInEntry ? member_->is_list : member_->is_nested) = true;
    }
    if (++depth_ > kDeepest)
      throw CocoFault{fmt::format("it is nested more than {} levels deep", kDeepest)};
    return true;
  }

  bool add(CocoValue value) {
    if (entry_.list.empty()) return true;
    if (depth_ < kInEntry) {
      check_place(std::holds_alternative<std::monostate>(value), false);
    } else if (is_in_outline()) {
      std::visit([&](const auto& held) { entry_.outline.add(held); }, value);
    } else if (member_ != nullptr && !member_->is_nested) {
      member_->values.push_back(std::move(value));
    }
    return true;
  }

  const std::function<void(const CocoEntry&)>* take_;
  int depth_ = 0;
  CocoEntry entry_;
  /// Null in one that is not read.
  CocoEntry::Member* member_ = nullptr;
  std::set<std::string_view> seen_;
};

}  // namespace

const CocoEntry::Member* CocoEntry::find(std::string_view key) const {
  const auto found = std::ranges::find(members, key, &Member::key);
  if (found == members.end()) return nullptr;
  const bool is_null =
      found->values.empty() ||
      (!found->is_list && std::holds_alternative<std::monostate>(found->values[0]));
  return is_null && !found->is_nested ? nullptr : &*found;
}

void read_coco_entries(std::string_view json, const std::function<void(const CocoEntry&)>& take) {
  std::string mended;
  if (json.find("NaN") != std::string_view::npos ||
      json.find("Infinity") != std::string_view::npos) {
    mended = with_null_for_non_numbers(json);
    json = mended;
  }
  CocoEvents events(take);
  nlohmann::json::sax_parse(json, &events);
}

}  // namespace pinfeed::vision::detail
