#include "datasets/annotations/keypoint_pairs.hpp"

#include <algorithm>
#include <cctype>

#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/parse.hpp>

#include "datasets/annotations/annotation_writer.hpp"

namespace pinfeed::vision::detail {
namespace {

using Words = std::vector<std::string>;

/// "LeftEye", "left_eye" and "left eye" are the same two words, and "eye1" is two as well.
Words words_of_keypoint(const std::string& name) {
  Words words;
  unsigned char before = ' ';
  for (std::size_t i = 0; i < name.size(); before = name[i++]) {
    const auto is_part = [](unsigned char c) { return std::isalnum(c) != 0 || c >= 0x80; };
    const unsigned char c = name[i];
    if (!is_part(c)) continue;
    const bool is_capital =
        std::isupper(c) != 0 &&
        (std::isupper(before) == 0 || std::islower(static_cast<unsigned char>(name[i + 1])) != 0);
    if (!is_part(before) || is_capital || (std::isdigit(c) == 0) != (std::isdigit(before) == 0))
      words.emplace_back();
    words.back() += pinfeed::detail::ascii_lower(name[i]);
  }
  return words;
}

/// The names that the other side's keypoint may have: with one word changed, as "left" to "right",
/// "lefteye" to "righteye", "lwrist" to "rwrist" or "fl" to "fr".
std::vector<Words> other_sides(const Words& words) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kSides{
      {{"left", "right"}, {"right", "left"}, {"l", "r"}, {"r", "l"}}};
  std::vector<Words> names;
  for (const auto& [side, other] : kSides) {
    for (std::size_t i = 0; i < words.size(); ++i) {
      const std::string& word = words[i];
      if (word.starts_with(side)) names.emplace_back(words)[i].replace(0, side.size(), other);
      if (word.ends_with(side))
        names.emplace_back(words)[i].replace(word.size() - side.size(), side.size(), other);
    }
  }
  return names;
}

/// Without a partner, such a name does not show that its point lies in the middle.
bool may_have_a_side(const Words& words) {
  // Also in German, Dutch, French, Spanish, Italian and Portuguese.
  static constexpr std::array kSides{"left",   "right",   "links", "linke",  "recht",
                                     "gauche", "droit",   "izq",   "derech", "sinistr",
                                     "destr",  "esquerd", "direit"};
  return words.empty() || std::ranges::any_of(words, [](const std::string& word) {
           return word == "l" || word == "r" ||
                  std::ranges::any_of(kSides, [&](auto side) { return word.starts_with(side); }) ||
                  std::ranges::any_of(
                      word, [](unsigned char c) { return std::isalpha(c) == 0 || c >= 0x80; });
         });
}

[[noreturn]] void refuse_flip(std::int64_t label, std::string_view cause) {
  pinfeed::detail::fail(
      "the transform flips, but it is not known which keypoints then change places: category {} "
      "{}.\n  Give {} the index of each keypoint's mirror image, or leave the flip out.",
      label, cause, pinfeed::detail::option("flip_indices"));
}

std::vector<int> pairs_by_name(std::int64_t label, const std::vector<std::string>& names) {
  constexpr std::size_t kLongestName = 256;
  std::map<Words, int> places;
  for (const std::string& name : names) {
    if (name.size() > kLongestName) refuse_flip(label, "has a name of over 256 bytes");
    if (!places.emplace(words_of_keypoint(name), places.size()).second)
      refuse_flip(label, fmt::format("has the name \"{}\" twice", name));
  }
  std::vector<int> indices(names.size());
  for (const auto& [words, place] : places) {
    const std::vector<Words> others = other_sides(words);
    const auto other =
        std::ranges::find_if(others, [&](const Words& one) { return places.contains(one); });
    if (other == others.end() && may_have_a_side(words))
      refuse_flip(label, fmt::format("has no left and right pair for \"{}\"", names[place]));
    indices[place] = other == others.end() ? place : places.at(*other);
  }
  for (std::size_t i = 0; i < indices.size(); ++i) {
    if (indices[indices[i]] == static_cast<int>(i)) continue;
    refuse_flip(label, fmt::format("has several partners for \"{}\"", names[indices[i]]));
  }
  return indices;
}

}  // namespace

void pair_keypoints(CocoIndex& coco, std::span<const int> given) {
  check_flip_indices(given);
  if (!given.empty() && std::ssize(given) != coco.keypoints_per_object) {
    pinfeed::detail::fail("{} has {} numbers, but the objects have up to {} keypoints.",
                          pinfeed::detail::option("flip_indices"), given.size(),
                          coco.keypoints_per_object);
  }
  for (Object& object : coco.objects) {
    const std::size_t count = object.keypoints.size();
    const std::vector<std::string>& names = coco.keypoint_names[object.label];
    if (count == 0 || (given.empty() && std::max(count, names.size()) == 1)) continue;
    if (given.empty() && names.size() < count)
      refuse_flip(object.label, fmt::format("names {} of its {} keypoints", names.size(), count));
    const auto [place, is_new] =
        coco.flip_indices.try_emplace(object.label, given.begin(), given.end());
    if (is_new && given.empty()) place->second = pairs_by_name(object.label, names);
    object.flip_indices = place->second;
  }
}

}  // namespace pinfeed::vision::detail
