#include "table/repair.hpp"

#include <fmt/core.h>

#include "table/table_renderer.hpp"

namespace pinfeed::vision::detail {

void repair_table(std::span<const std::byte> files, std::span<std::byte> table,
                  std::span<const bool> rejected, const pinfeed::detail::Room& room) {
  const ImageTable view = ImageTable::in(table);
  std::vector<Origin> origins(view.sources.size());
  std::size_t size_bytes = 0;
  for (std::size_t i = 0; i < origins.size(); ++i) {
    auto& source = const_cast<Source&>(view.sources[i]);
    if (source.form == Source::Form::file && (rejected.empty() || rejected[i]))
      source.form = Source::Form::repaired;
    if (source.form != Source::Form::repaired) continue;
    source.decoder.route = Route::rejected;
    source.pixels = {size_bytes, source.pixel_bytes()};
    size_bytes += source.pixels.size_bytes;
    origins[i].file = FileBytes(array_at<std::byte>(files.data(), source.file));
    if (rejected.empty()) continue;
    origins[i].description =
        fmt::format("the batch's image {}, a file of {} bytes", i, source.file.size_bytes);
  }
  TableRenderer(view, origins).copy_sources(Source::Form::repaired, room(size_bytes).data());
}

}  // namespace pinfeed::vision::detail
