#include <pinfeed/detail/deferred_images.hpp>
#include <pinfeed/detail/fingerprint.hpp>

#include "datasets/recipe.hpp"
#include "table/padding.hpp"

namespace pinfeed::vision::detail {
namespace {

/// The image's own placement of a view, for another table.
Placement placement_for(TableWriter& table, const ImageTable& own, std::size_t view,
                        std::int32_t first_program) {
  Placement place =
      *std::ranges::find(own.placements, static_cast<std::int32_t>(view), &Placement::program);
  place.program += first_program;
  place.erasures = table.add_data(array_at<Erasure>(own.data.data(), place.erasures));
  return place;
}

}  // namespace

Shape DeferredImage::shape(std::size_t view, Size room) const {
  return recipe->formats.at(view).shape_for(
      room != Size() ? room : ImageTable::in(table).programs[view].size);
}

void DeferredImage::render(std::size_t view, std::byte* out) {
  if (const ImageTable own = ImageTable::in(table); own.has_files()) {
    TableWriter writer;
    writer.add_table(own, file->bytes);
    for (std::size_t i = 0; i < own.placements.size(); ++i)
      writer.place(placement_for(writer, own, i, 0));
    std::vector<std::byte> finished(writer.share_out(true).table_bytes);
    writer.write(finished);
    first_table = std::exchange(table, std::move(finished));
  }
  BatchTable batch;
  DeferredPlacer(batch).place(*this, view, 0, 0);
  batch.render({&out, 1});
}

std::uint64_t DeferredImage::digest() const {
  if (digests) return digests->front();
  return pinfeed::detail::Fingerprint()
      .add(recipe_digest)
      .add(seed)
      .add(FileBytes(file->bytes).text())
      .value();
}

std::uint64_t DeferredImage::sampled_digest() const {
  if (digests) return digests->back();
  constexpr std::size_t kMostBytes = 64;
  const std::span<const std::byte> source = file->bytes;
  std::uint64_t mark = seed + source.size();
  for (std::size_t at = 0; at < source.size(); at += (source.size() / kMostBytes) | 1) {
    mark = mark * 257 + std::to_integer<std::uint64_t>(source[at]);
  }
  return mark;
}

void DeferredImage::drop_needless_file() {
  if (file->bytes.size() <= table.size() || ImageTable::in(table).has_files()) return;
  digests = {digest(), sampled_digest()};
  file = std::make_shared<MovableFile>();
}

void DeferredPlacer::place(const DeferredImage& image, std::size_t view, std::uint32_t tensor,
                           std::size_t offset_bytes, Size room) {
  const ImageTable own = ImageTable::in(image.table);
  const auto [first_program, is_new] = programs_.try_emplace(&image);
  if (is_new) first_program->second = table_.add_table(own, image.file->bytes);
  const std::vector<std::byte>& levels = image.recipe->views.at(view).levels;
  const auto [levels_at, are_new] = levels_.try_emplace(&levels);
  if (are_new) levels_at->second = table_.add_data<std::byte>(levels).at;

  Placement place = placement_for(table_, own, view, first_program->second);
  place.values = {levels_at->second, levels.size()};
  place.tensor = tensor;
  place.offset = static_cast<std::int64_t>(offset_bytes / place.element_bytes);
  if (room == Size()) return table_.place(place);
  std::vector<Placement> padded;
  pad_placement(place, room, table_.add_data<std::uint32_t>(std::array{0U}), padded);
  for (const Placement& part : padded) table_.place(part);
}

}  // namespace pinfeed::vision::detail
