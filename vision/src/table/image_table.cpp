#include "table/image_table.hpp"

#include <algorithm>

namespace pinfeed::vision::detail {

Picture Source::picture(const std::byte* memory) const {
  return {reinterpret_cast<Pixel*>(const_cast<std::byte*>(memory)), pitch(), held(), size};
}

void Source::copy_pixels(const Picture& decoded, std::byte* memory) const {
  const Picture copy = picture(memory);
  for (int y = area.y; y < area.y + area.height; ++y)
    std::copy_n(decoded.at(area.x, y), area.width, copy.at(area.x, y));
}

ImageTable ImageTable::in(std::span<const std::byte> bytes) {
  const std::byte* first = bytes.data();
  const auto header = load<Header>(first);
  return {array_at<Source>(first, header.sources), array_at<ProgramEntry>(first, header.programs),
          array_at<Placement>(first, header.placements),
          array_at<std::uint64_t>(first, header.tensor_sizes),
          array_at<std::byte>(first, header.data)};
}

Program ImageTable::program(std::int32_t number) const {
  const ProgramEntry& entry = programs[number];
  return {entry.size, array_at<Operation>(data.data(), entry.operations),
          array_at<std::int32_t>(data.data(), entry.tables)};
}

std::string_view ImageTable::name_of(const Source& source) const {
  const auto name = array_at<char>(data.data(), source.name);
  return {name.data(), name.size()};
}

bool ImageTable::has_files() const {
  return std::ranges::find(sources, Source::Form::file, &Source::form) != sources.end();
}

}  // namespace pinfeed::vision::detail
