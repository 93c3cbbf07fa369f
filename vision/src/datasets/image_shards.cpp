#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <utility>

#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/detail/parse.hpp>
#include <pinfeed/detail/text.hpp>
#include <pinfeed/vision/image_shards.hpp>

#include "datasets/image_cache.hpp"
#include "decode/named_errors.hpp"

namespace pinfeed::vision {
namespace {

bool shards_have(const TarIndex& shards, const std::string& extensions) {
  const std::string list = ";" + pinfeed::detail::ascii_lower(extensions) + ";";
  return std::ranges::any_of(shards.extensions(), [&](const std::string& extension) {
    return list.find(";" + extension + ";") != std::string::npos;
  });
}

std::string member_option(const std::string& role) {
  return pinfeed::detail::spelled({("ShardMembers::" + role).c_str(),
                                   ("the argument " + role).c_str(),
                                   ("--" + role + "-member").c_str()});
}

/// The first would be taken, and the other lost.
void refuse_two_images(const TarIndex& shards) {
  const auto is_image = [all = ";" + ShardMembers().image + ";"](std::string_view extension) {
    return all.find(fmt::format(";{};", extension.substr(extension.rfind('.') + 1))) < all.size();
  };
  if (std::ranges::count_if(shards.extensions(), is_image) < 2) return;
  for (std::size_t sample = 0; sample < shards.size(); ++sample) {
    std::vector<TarMember> images = shards.members(sample);
    std::erase_if(images, [&](const TarMember& member) { return !is_image(member.extension); });
    if (images.size() < 2) continue;
    pinfeed::detail::fail(
        "{} has two images, .{} and .{}: names that match up to the first dot are one sample.\n"
        "  Choose the member to read with {}, or give each image a name of its own.",
        shards.describe(sample), images[0].extension, images[1].extension, member_option("image"));
  }
}

void require_member(const TarIndex& shards, const std::string& extensions,
                    const std::string& role) {
  if (shards_have(shards, extensions)) return;
  constexpr std::size_t kMostShown = 12;
  const std::vector<std::string>& all = shards.extensions();
  std::string found;
  for (std::size_t i = 0; i < std::min(all.size(), kMostShown); ++i) {
    found += (i == 0 ? "" : ", ") + all[i];
  }
  throw Error(pinfeed::detail::printable_lines(fmt::format(
      "none of the {} samples has a member for the {}: looked for {}, and found {}{} (the first "
      "sample is {}).\n  Name the member to read with {}.",
      shards.size(), role, extensions, found, all.size() > kMostShown ? " and more" : "",
      shards.describe(0), member_option(role))));
}

storage::ByteRange place_of(const TarIndex& shards, const TarMember& member) {
  ByteRanges ranges;
  shards.locate(member, ranges);
  return ranges.front();
}

std::optional<std::int64_t> parse_label_text(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  return pinfeed::detail::parse_number<std::int64_t>(pinfeed::detail::trimmed(text));
}

}  // namespace

ImageShards::ImageShards(const std::string& pattern, ImagePipeline transform, ShardMembers members)
    : ImageShards(TarIndex::scan(pattern), std::move(transform), std::move(members)) {}

ImageShards::ImageShards(TarIndex shards, ImagePipeline transform, ShardMembers members)
    : shards_(std::move(shards)), pipeline_(std::move(transform)), members_(std::move(members)) {
  if (members_.image == ShardMembers().image) refuse_two_images(shards_);
  require_member(shards_, members_.image, "image");
  if (has_labels()) require_member(shards_, members_.label, "label");
  for (const char* usual : {"cls", "cls2", "class", "label"}) {
    if (!has_labels() && shards_have(shards_, usual)) members_.label = usual;
  }
}

std::int64_t ImageShards::label(std::size_t index) const {
  if (!has_labels()) throw Error("these shards have no labels.");
  const TarMember member = shards_.at(index, members_.label);
  std::array<char, 64> room{};
  const std::span text(room.data(), std::min(member.size_bytes, room.size()));
  shards_.read(member, std::as_writable_bytes(text));
  const std::string_view start(text.data(), text.size());
  const std::optional<std::int64_t> label = parse_label_text(start);
  if (label && text.size() == member.size_bytes) return *label;
  throw SampleError(fmt::format("{} has the label \"{}\" in .{}, not a whole number.",
                                pinfeed::detail::printable(describe(index)),
                                pinfeed::detail::printable(start),
                                pinfeed::detail::printable(member.extension)));
}

Schema ImageShards::schema() const {
  Schema schema = pipeline_.schema();
  if (has_labels()) schema.push_back({"label", DType::int64, {}});
  return schema;
}

void ImageShards::get(std::size_t index, Sample& out) const {
  out.begin(Phase::read);
  const auto& cache = pipeline_.cache_;
  if (has_labels()) {
    const auto read = [&] { return label(index); };
    const storage::ByteRange place =
        cache ? place_of(shards_, shards_.at(index, members_.label)) : storage::ByteRange();
    out.field<std::int64_t>("label")[0] =
        cache ? cache->number(*place.object, place.offset, read) : read();
  }
  const TarMember image = shards_.at(index, members_.image);
  const auto open = [&](const detail::TakeFile& take) {
    take(image.size_bytes, [&](std::span<std::byte> room) { shards_.read(image, room); });
  };
  const storage::ByteRange place = cache ? place_of(shards_, image) : storage::ByteRange();
  try {
    const storage::Object none;
    pipeline_.load({cache ? *place.object : none, place.offset, open}, out);
  } catch (const SampleError& error) {
    detail::throw_with_name(error, describe(index));
  }
}

bool ImageShards::is_cached(std::size_t index) const {
  const auto image = pipeline_.cache_ ? shards_.find(index, members_.image) : std::nullopt;
  if (!image) return false;
  const storage::ByteRange place = place_of(shards_, *image);
  if (!pipeline_.cache_->holds(*place.object, place.offset)) return false;
  const auto label = has_labels() ? shards_.find(index, members_.label) : std::nullopt;
  return !label || pipeline_.cache_->holds_number(*place.object, place_of(shards_, *label).offset);
}

void ImageShards::will_need(std::size_t index) const {
  if (is_cached(index)) return;
  for (const std::string* extensions : {&members_.image, &members_.label}) {
    if (extensions->empty()) continue;
    if (const auto member = shards_.find(index, *extensions)) shards_.will_need(*member);
  }
}

void ImageShards::locate(std::size_t index, ByteRanges& ranges) const {
  if (is_cached(index)) return;
  for (const std::string* extensions : {&members_.image, &members_.label}) {
    const auto member = extensions->empty() ? std::nullopt : shards_.find(index, *extensions);
    if (member && member->size_bytes <= pipeline_.options().max_file_bytes)
      shards_.locate(*member, ranges);
  }
}

}  // namespace pinfeed::vision
