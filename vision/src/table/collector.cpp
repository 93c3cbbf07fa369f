#include "table/collector.hpp"

#include <utility>

#include <pinfeed/rng.hpp>

namespace pinfeed::vision::detail::gpu {

void Collector::add(const StagedTable& staged, std::span<std::byte* const> tensors) {
  staged_ = staged;
  table_ = ImageTable::in(staged.host);
  if (!staged.placements.empty()) table_.placements = staged.placements;
  data_ = staged.table + (table_.data.data() - staged.host.data());
  entries_.assign(table_.sources.size() + table_.programs.size(), {});
  for (const Placement& place : table_.placements) {
    if (plan_.start_round_if_full()) entries_.assign(entries_.size(), {});
    PlannedPicture& partner = picture(Input::program(place.partner));
    plan_.round().add_placement({place, tensors[place.tensor], data_},
                                picture(Input::program(place.program)), partner);
  }
}

// NOLINTBEGIN(misc-no-recursion): as deep as a chain of programs, which its writer bounds
PlannedPicture& Collector::picture(Input input) {
  if (!input) return nothing_;
  Entry& entry = entries_[(input.is_source() ? 0 : table_.sources.size()) + input.number];
  if (!std::exchange(entry.is_planned, true))
    entry.picture = input.is_source() ? plan_source(input.number) : plan_program(input.number);
  return entry.picture;
}

PlannedPicture Collector::plan_source(std::int32_t number) {
  const Source& source = table_.sources[number];
  if (source.form == Source::Form::file) {
    const std::byte* block = source.is_mask ? data_ : staged_.files;
    const auto* file = reinterpret_cast<const std::uint8_t*>(block + source.file.at);
    std::uint32_t* rejection = staged_.rejection + (staged_.flags_each_source ? number : 0);
    if (source.decoder.has_png())
      return plan_.round().add_png({file, source.decoder.png, rejection, source.area});
    const JpegHeader& header = source.decoder.jpeg;
    JpegWork image;
    image.file = file;
    image.key = Rng(staged_.sample_index).fork(header.scan_end)();
    image.header = header;
    image.rejection = rejection;
    return plan_.round().add_jpeg(image, source.area);
  }
  const Rect held = source.held();
  return {{.size = source.size,
           .origin = {held.x, held.y},
           .pixels = {reinterpret_cast<const Pixel*>(data_ + source.pixels.at), 0, held.width,
                      held.height}}};
}

PlannedPicture Collector::plan_program(std::int32_t number) {
  const ProgramEntry& entry = table_.programs[number];
  PlannedPicture& input = picture(entry.input);
  return plan_.round().add_program(table_.program(number),
                                   {array_at<Operation>(data_, entry.operations).data(),
                                    array_at<std::int32_t>(data_, entry.tables).data()},
                                   input, picture(entry.other));
}
// NOLINTEND(misc-no-recursion)

}  // namespace pinfeed::vision::detail::gpu
