#include "deferred/packed_formats.hpp"

#include <fmt/core.h>

#include <tuple>

namespace pinfeed::vision::detail {
namespace {

/// A member that ViewFormat gains fails to compile here: add it to both lists.
template <class Format, class Visit>
void visit_format(Format& format, Visit visit) {
  auto& [field, width, height, channels, channels_last, dtype, mean, deviation, by_reciprocal] =
      format;
  std::apply(
      [&](auto&... member) { (visit(member), ...); },
      std::tie(width, height, channels, channels_last, dtype, mean, deviation, by_reciprocal));
}

}  // namespace

std::string pack_formats(std::span<const ViewFormat> formats) {
  std::string packed;
  for (const ViewFormat& format : formats) {
    visit_format(format, [&](const auto& member) {
      packed.append(reinterpret_cast<const char*>(&member), sizeof member);
    });
  }
  return packed;
}

std::vector<ViewFormat> unpack_formats(std::string_view packed, std::size_t group) {
  std::vector<ViewFormat> formats;
  while (!packed.empty()) {
    ViewFormat format{.field = fmt::format("{}.{}", group, formats.size())};
    visit_format(format, [&](auto& member) {
      packed.remove_prefix(packed.copy(reinterpret_cast<char*>(&member), sizeof member));
    });
    formats.push_back(std::move(format));
  }
  return formats;
}

}  // namespace pinfeed::vision::detail
