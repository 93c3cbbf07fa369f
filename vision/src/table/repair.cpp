#include "table/repair.hpp"

#include <fmt/core.h>

#include "table/table_writer.hpp"

namespace pinfeed::vision::detail {

void repair_table(std::span<const std::byte> files, std::span<const std::byte> table,
                  std::span<const bool> rejected, const pinfeed::detail::Room& room) {
  const ImageTable old = ImageTable::in(table);
  TableWriter writer;
  // First, so that the placements' extents stay true. The pixels come last in it.
  std::span<const std::byte> data = old.data;
  for (const Source& source : old.sources) {
    if (source.form == Source::Form::pixels && source.pixels.at < data.size())
      data = data.first(source.pixels.at);
  }
  writer.add_data(data);
  writer.add_table(old, files);
  for (const std::uint64_t size_bytes : old.tensor_sizes) writer.add_tensor(size_bytes);
  for (const Placement& place : old.placements) writer.place(place);

  for (std::int32_t i = 0; i < std::ssize(old.sources); ++i) {
    if (old.sources[i].form != Source::Form::file) continue;
    if (rejected.empty()) {
      writer.reject(i, "");
    } else if (rejected[i]) {
      writer.reject(i, fmt::format("the batch's image {}, a file of {} bytes", i,
                                   old.sources[i].file.size_bytes));
    }
  }
  writer.write(room(writer.share_out(false, files).table_bytes));
}

}  // namespace pinfeed::vision::detail
