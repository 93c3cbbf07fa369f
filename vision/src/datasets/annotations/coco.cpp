#include "datasets/annotations/coco.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <pinfeed/detail/encoding.hpp>
#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/parse.hpp>
#include <pinfeed/detail/url.hpp>

#include "datasets/annotations/annotation_writer.hpp"
#include "datasets/annotations/coco_entries.hpp"

namespace pinfeed::vision::detail {
namespace {

/// 7, 7.0 and "7" are one id. Numbers sort before text.
using CocoId = std::variant<std::int64_t, std::string>;

std::string text_of_id(const CocoId& id) {
  return std::visit([](const auto& held) { return fmt::format("{}", held); }, id);
}

/// Reads one entry's members, as numbers whether or not they are in quotes.
class EntryReader {
 public:
  explicit EntryReader(const CocoEntry& entry) : entry_(&entry) {}

  bool has(std::string_view key) const {
    const CocoEntry::Member* member = entry_->find(key);
    return member != nullptr &&
           (member->is_list || member->is_nested || member->values[0] != CocoValue(std::string()));
  }

  CocoId id(std::string_view key) const {
    constexpr std::string_view kWanted = "a whole number or a name";
    const CocoValue& value = one(key, kWanted);
    if (const auto number = as_whole(value)) return *number;
    if (const auto* text = std::get_if<std::string>(&value)) return *text;
    refuse(key, kWanted);
  }

  int side(std::string_view key) const {
    if (!has(key)) return 0;
    const std::string wanted = fmt::format("a whole number from 0 to {}", kMaxSide);
    const std::int64_t length = as_whole(one(key, wanted)).value_or(-1);
    if (length < 0 || length > kMaxSide) refuse(key, wanted);
    return static_cast<int>(length);
  }

  bool flag(std::string_view key) const {
    if (!has(key)) return false;
    const CocoValue& value = one(key, "0 or 1");
    if (const auto number = as_whole(value)) return *number != 0;
    const std::string word = pinfeed::detail::ascii_lower(as_text(value));
    if (word != "true" && word != "false") refuse(key, "0 or 1");
    return word == "true";
  }

  std::string name(std::string_view key) const {
    std::string text = as_text(one(key, "a name"));
    if (text.find('\0') != std::string::npos) refuse(key, "a name");
    return text;
  }

  std::vector<std::string> names(std::string_view key, std::string_view wanted) const {
    std::vector<std::string> texts;
    for (const CocoValue& value : list(key, wanted)) texts.push_back(as_text(value));
    return texts;
  }

  /// With NaN for what is null, or too large for arithmetic on floats.
  std::vector<double> numbers(std::string_view key, std::string_view wanted) const {
    std::vector<double> numbers;
    for (const CocoValue& value : list(key, wanted)) {
      std::optional<double> number = NAN;
      if (const auto* whole = std::get_if<std::int64_t>(&value))
        number = static_cast<double>(*whole);
      if (const auto* real = std::get_if<double>(&value)) number = *real;
      if (const auto* text = std::get_if<std::string>(&value); text != nullptr && !text->empty())
        number = pinfeed::detail::parse_number<double>(pinfeed::detail::trimmed(*text));
      if (!number) refuse(key, wanted);
      numbers.push_back(std::fabs(*number) < 1e30 ? *number : NAN);
    }
    return numbers;
  }

  [[noreturn]] void refuse(std::string_view key, std::string_view wanted) const {
    throw CocoFault{
        fmt::format("{}[{}].{} must be {}", entry_->list, entry_->position, key, wanted)};
  }

 private:
  /// A table that went through pandas has 7.0 for 7.
  static std::optional<std::int64_t> as_whole(const CocoValue& value) {
    if (const auto* whole = std::get_if<std::int64_t>(&value)) return *whole;
    if (const auto* real = std::get_if<double>(&value)) {
      if (*real != std::trunc(*real) || std::fabs(*real) > 0x1p53) return std::nullopt;
      return static_cast<std::int64_t>(*real);
    }
    const auto* text = std::get_if<std::string>(&value);
    std::string_view digits = text != nullptr ? pinfeed::detail::trimmed(*text) : "";
    if (const std::size_t last = digits.find_last_not_of('0');
        last < digits.size() && digits[last] == '.')
      digits = digits.substr(0, last);
    return pinfeed::detail::parse_number<std::int64_t>(digits);
  }

  static std::string as_text(const CocoValue& value) {
    if (const auto* text = std::get_if<std::string>(&value)) return *text;
    if (const auto* real = std::get_if<double>(&value)) return fmt::format("{}", *real);
    const auto* whole = std::get_if<std::int64_t>(&value);
    return whole != nullptr ? std::to_string(*whole) : "";
  }

  const CocoValue& one(std::string_view key, std::string_view wanted) const {
    if (!has(key))
      throw CocoFault{fmt::format("{}[{}] has no \"{}\"", entry_->list, entry_->position, key)};
    const CocoEntry::Member& member = *entry_->find(key);
    if (member.is_list || member.is_nested) refuse(key, wanted);
    return member.values[0];
  }

  std::span<const CocoValue> list(std::string_view key, std::string_view wanted) const {
    if (!has(key)) return {};
    const CocoEntry::Member& member = *entry_->find(key);
    if (!member.is_list || member.is_nested) refuse(key, wanted);
    return member.values;
  }

  const CocoEntry* entry_;
};

/// Leaves out a URL's server, and with it any password or signature.
std::string with_slashes(std::string name) {
  std::ranges::replace(name, '\\', '/');
  const std::size_t scheme = name.find("://");
  if (scheme == std::string::npos) return name;
  name.erase(std::min(name.find('?'), name.size()));
  if (name.starts_with("http")) name = storage::percent_decoded(name);
  return "/" + name.erase(0, std::min(name.find('/', scheme + 3), name.size() - 1) + 1);
}

class CocoReader {
 public:
  explicit CocoReader(CocoIndex& index) : index_(&index) {}

  void read(std::string_view text) {
    read_coco_entries(text, [this](const CocoEntry& entry) {
      if (entry.list == "images") read_image_entry(EntryReader(entry));
      if (entry.list == "categories") read_category(EntryReader(entry));
      if (entry.list == "annotations") read_annotation(entry);
    });
    if (images_.empty())
      throw CocoFault{"it lists no \"images\", as a file of annotations in COCO's format does"};
    refuse_fractions();
    number_categories();
    group_by_image();
  }

 private:
  struct Category {
    std::string name;
    std::vector<std::string> keypoint_names;
    std::int64_t label = 0;
  };

  struct Marked {
    CocoId image_id;
    CocoId category_id;
    /// In the list of annotations.
    std::size_t position;
    std::array<float, 4> box;
    bool is_crowd;
    std::size_t first_keypoint;
    std::size_t keypoint_count;
  };

  void read_image_entry(const EntryReader& entry) {
    const Size size(entry.side("height"), entry.side("width"));
    // LVIS has only the address of COCO's image.
    const bool has_url = !entry.has("file_name") && entry.has("coco_url");
    const std::string name = with_slashes(entry.name(has_url ? "coco_url" : "file_name"));
    if (name.find('\0') != std::string::npos) entry.refuse("file_name", "a name");
    const auto [place, is_new] = images_.try_emplace(
        entry.id("id"), CocoIndex::Entry{0, name, pixel_count(size) > 0 ? size : Size()});
    if (place->second.file_name != name)
      throw CocoFault{fmt::format("two images have the id {}", text_of_id(place->first))};
  }

  void read_category(const EntryReader& entry) {
    const CocoId id = entry.id("id");
    categories_[id] = {entry.has("name") ? entry.name("name") : text_of_id(id),
                       entry.names("keypoints", "a list of names")};
  }

  void read_annotation(const CocoEntry& given) {
    const EntryReader entry(given);
    if (entry.has("segments_info")) {
      throw CocoFault{
          "it is a panoptic file, whose segments are not read. Give a file of instances"};
    }
    const std::size_t first = index_->keypoints.size();
    const Bounds points = read_keypoints(entry);
    Bounds box = read_box(entry);
    if (!is_finite(box)) box = given.outline.bounds();
    if (!is_finite(box)) box = points;
    const auto [left, top, right, bottom] = box.edges;
    if (!is_finite(box) || (!is_finite(points) && (left == right || top == bottom))) {
      if (index_->dropped++ == 0) index_->first_dropped = given.position;
      index_->keypoints.resize(first);
      return;
    }
    marked_.push_back({entry.id("image_id"),
                       entry.id("category_id"),
                       given.position,
                       {static_cast<float>(left), static_cast<float>(top),
                        static_cast<float>(right), static_cast<float>(bottom)},
                       entry.flag("iscrowd"),
                       first,
                       index_->keypoints.size() - first});
  }

  /// Every box would be dropped from its batch, as smaller than a pixel.
  void refuse_fractions() const {
    const auto is_in_first_pixel = [](const Marked& one) {
      const auto [left, top, right, bottom] = one.box;
      return std::max(right, bottom) < 1.01F && std::min(right - left, bottom - top) < 1;
    };
    if (marked_.size() > 1 && std::ranges::all_of(marked_, is_in_first_pixel)) {
      throw CocoFault{
          "all its boxes are below 1, like fractions of the image. Give them in pixels"};
    }
  }

  static bool is_finite(const Bounds& box) {
    return std::ranges::all_of(box.edges, [](double edge) { return std::fabs(edge) < 1e31; });
  }

  /// A box that was drawn from right to left has a negative width.
  static Bounds read_box(const EntryReader& entry) {
    constexpr std::string_view kWanted = "four numbers: left, top, width and height";
    const std::vector<double> box = entry.numbers("bbox", kWanted);
    Bounds bounds;
    if (box.empty()) return bounds;
    if (box.size() != 4) entry.refuse("bbox", kWanted);
    if (std::isnan(box[2] + box[3])) return bounds;
    bounds.add(box[0], box[1]);
    bounds.add(box[0] + box[2], box[1] + box[3]);
    return bounds;
  }

  /// Returns the bounds of those that are marked.
  Bounds read_keypoints(const EntryReader& entry) {
    static const std::string kWanted =
        fmt::format("the x, y and visibility of up to {} points", kMostKeypoints);
    const std::vector<double> all = entry.numbers("keypoints", kWanted);
    if (all.size() % 3 != 0 || all.size() / 3 > kMostKeypoints) entry.refuse("keypoints", kWanted);
    Bounds bounds;
    for (std::size_t i = 0; i < all.size(); i += 3) {
      Keypoint& point = index_->keypoints.emplace_back(Keypoint{0, 0, 0});
      if (std::isnan(all[i] + all[i + 1] + all[i + 2]) || all[i + 2] == 0) continue;
      point = {static_cast<float>(all[i]), static_cast<float>(all[i + 1]),
               static_cast<float>(all[i + 2])};
      bounds.add(all[i], all[i + 1]);
    }
    index_->keypoints_per_object =
        std::max(index_->keypoints_per_object, static_cast<int>(all.size() / 3));
    return bounds;
  }

  template <class Map>
  static bool has_text_ids(const Map& by_id) {
    return !by_id.empty() && std::holds_alternative<std::string>(by_id.rbegin()->first);
  }

  void number_categories() {
    std::int64_t position = 0;
    for (auto& [id, category] : categories_) {
      category.label = has_text_ids(categories_) ? position++ : std::get<std::int64_t>(id);
      index_->categories[category.label] = category.name;
      index_->keypoint_names[category.label] = category.keypoint_names;
    }
  }

  std::int64_t label_of(const Marked& one) const {
    const auto found = categories_.find(one.category_id);
    const auto* number = std::get_if<std::int64_t>(&one.category_id);
    if (found == categories_.end() && (number == nullptr || has_text_ids(categories_))) {
      throw CocoFault{fmt::format("annotations[{}].category_id is {}, and no category has that id",
                                  one.position, text_of_id(one.category_id))};
    }
    const std::int64_t label = found != categories_.end() ? found->second.label : *number;
    if (label == -1) {
      throw CocoFault{fmt::format(
          "annotations[{}].category_id is -1, which is the label of a batch's padding. Give the "
          "category another id, or remove its objects",
          one.position)};
    }
    const std::size_t named = found != categories_.end() ? found->second.keypoint_names.size() : 0;
    if (named > 0 && 3 * one.keypoint_count == 2 * named) {
      throw CocoFault{fmt::format(
          "annotations[{}].keypoints has two numbers for each of its category's {} keypoints, and "
          "must have three: x, y and visibility",
          one.position, named)};
    }
    if (one.keypoint_count > 0) {
      index_->keypoints_per_object =
          std::max(index_->keypoints_per_object,
                   static_cast<int>(std::min<std::size_t>(named, kMostKeypoints)));
    }
    return label;
  }

  void group_by_image() {
    std::ranges::stable_sort(marked_, {}, &Marked::image_id);
    index_->objects.reserve(marked_.size());
    for (const Marked& one : marked_) {
      const auto image = images_.find(one.image_id);
      if (image == images_.end()) {
        throw CocoFault{fmt::format(
            "annotations[{}].image_id is {}, and no image has that id. List the image, or remove "
            "its annotations",
            one.position, text_of_id(one.image_id))};
      }
      index_->objects.push_back(
          {one.box, label_of(one), one.is_crowd,
           std::span(index_->keypoints).subspan(one.first_keypoint, one.keypoint_count)});
      image->second.objects = std::span(index_->objects).last(image->second.objects.size() + 1);
    }
    for (auto& [id, image] : images_) {
      image.id = has_text_ids(images_) ? std::ssize(index_->images) : std::get<std::int64_t>(id);
      if (has_text_ids(images_)) index_->text_ids.push_back(text_of_id(id));
      index_->images.push_back(std::move(image));
    }
  }

  CocoIndex* index_;
  std::map<CocoId, CocoIndex::Entry> images_;
  std::map<CocoId, Category> categories_;
  std::vector<Marked> marked_;
};

}  // namespace

CocoIndex::CocoIndex(std::string_view json, std::string_view name) {
  const std::string wide = pinfeed::detail::wide_encoding_by_mark(json);
  const std::string narrowed = wide.empty() ? "" : pinfeed::detail::decode_text(json, wide).text;
  try {
    CocoReader(*this).read(wide.empty() ? json : narrowed);
  } catch (const CocoFault& fault) {
    pinfeed::detail::fail("cannot read {}: {}.", name, fault.cause);
  }
}

}  // namespace pinfeed::vision::detail
