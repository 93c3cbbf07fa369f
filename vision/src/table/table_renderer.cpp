#include "table/table_renderer.hpp"

#include <utility>

#include "decode/named_errors.hpp"
#include "render/cpu/place.hpp"

namespace pinfeed::vision::detail {

Renderer& thread_renderer() {
  thread_local Renderer renderer;
  return renderer;
}

TableRenderer::TableRenderer(const ImageTable& table, std::span<const Origin> origins,
                             Sample* clock)
    : table_(table),
      origins_(origins),
      clock_(clock),
      wanted_(table.sources.size() + table.programs.size()) {}

TableRenderer::Wanted& TableRenderer::wanted(Input picture) {
  return wanted_[(picture.is_source() ? 0 : table_.sources.size()) + picture.number];
}

// NOLINTBEGIN(misc-no-recursion): as deep as a chain of programs, which its writer bounds
void TableRenderer::want(Input picture) {
  if (!picture || wanted(picture).uses++ > 0) return;
  if (picture.is_source()) return want(Input::program(origins_[picture.number].program));
  want(table_.programs[picture.number].input);
  want(table_.programs[picture.number].other);
}

HeldPicture TableRenderer::take(Input picture) {
  if (!picture) return {};
  Wanted& entry = wanted(picture);
  if (!std::exchange(entry.is_made, true)) {
    entry.picture =
        picture.is_source() ? make_source(picture.number) : make_program(picture.number);
  }
  return --entry.uses == 0 ? std::move(entry.picture) : entry.picture;
}

HeldPicture TableRenderer::make_source(std::int32_t number) {
  const Origin& origin = origins_[number];
  if (origin.program >= 0) return take(Input::program(origin.program));
  if (origin.file.size() == 0) return {origin.pixels};
  const Source& source = table_.sources[number];
  begin(Phase::decode);
  const std::string_view name = table_.name_of(source);
  return on_file_named(name.empty() ? origin.description : name, [&] {
    // The limits were applied when it was added.
    const ImageHeader header =
        origin.header.codec != nullptr
            ? origin.header
            : read_image_header(origin.file, {false, SIZE_MAX, SIZE_MAX, SIZE_MAX});
    return thread_renderer().hold([&](Scratch<Pixel>& memory) {
      return header.codec->decode(origin.file, header, source.area, memory);
    });
  });
}

HeldPicture TableRenderer::make_program(std::int32_t number) {
  HeldPicture input = take(table_.programs[number].input);
  const HeldPicture other = take(table_.programs[number].other);
  begin(Phase::transform);
  return thread_renderer().render(std::move(input), table_.program(number), other);
}
// NOLINTEND(misc-no-recursion)

void TableRenderer::place(std::span<std::byte* const> tensors) {
  const std::byte* data = table_.data.data();
  for (const Placement& place : table_.placements) {
    for (const int program : {place.program, place.partner}) want(Input::program(program));
  }
  for (const Placement& place : table_.placements) {
    const HeldPicture picture = take(Input::program(place.program));
    place_on_cpu(place, data + place.values.at, picture, take(Input::program(place.partner)),
                 tensors[place.tensor]);
  }
  for (const Placement& place : table_.placements)
    erase_on_cpu(place, array_at<Erasure>(data, place.erasures), tensors[place.tensor]);
}

void TableRenderer::copy_sources(std::byte* memory) {
  const auto count = static_cast<std::int32_t>(table_.sources.size());
  for (std::int32_t i = 0; i < count; ++i) {
    if (table_.sources[i].form == Source::Form::pixels) want(Input::source(i));
  }
  for (std::int32_t i = 0; i < count; ++i) {
    const Source& source = table_.sources[i];
    if (source.form == Source::Form::pixels)
      source.copy_pixels(take(Input::source(i)), memory + source.pixels.at);
  }
}

void TableRenderer::begin(Phase phase) const {
  if (clock_ != nullptr) clock_->begin(phase);
}

}  // namespace pinfeed::vision::detail
