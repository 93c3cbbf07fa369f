#include <pinfeed/detail/batch_table.hpp>

#include "table/image_stage.hpp"
#include "table/repair.hpp"
#include "table/table_writer.hpp"

namespace pinfeed::vision::detail {

BatchTable::BatchTable() : writer_(std::make_unique<TableWriter>()) {}
BatchTable::~BatchTable() = default;

std::uint32_t BatchTable::add_tensor(std::size_t size_bytes) {
  return writer_->add_tensor(size_bytes);
}

void BatchTable::place_bytes(std::span<const std::byte> bytes, std::uint32_t tensor,
                             std::size_t offset_bytes) {
  constexpr std::size_t kMostAtOnce = std::size_t{1} << 28;
  for (std::size_t at = 0; at < bytes.size(); at += kMostAtOnce) {
    const auto piece = bytes.subspan(at, std::min(kMostAtOnce, bytes.size() - at));
    writer_->place({.content = Content::elements,
                    .part = {0, 0, static_cast<std::int32_t>(piece.size()), 1},
                    .tensor = tensor,
                    .offset = static_cast<std::int64_t>(offset_bytes + at),
                    .across = {{1}},
                    .values = writer_->add_data(piece)});
  }
}

void BatchTable::store(pinfeed::detail::OpaqueAnswer& answer, SlotFiles& files) {
  const TableWriter::Sizes sizes = writer_->share_out(false, files.filled());
  const std::span<const Source> sources = writer_->table().sources;
  std::size_t file_bytes = 0;
  for (const Source& source : sources) file_bytes += source.file.size_bytes;
  files.note_table(file_bytes);
  writer_->write_files(answer.add_files(sizes.file_bytes));
  writer_->write(answer.add_table(sizes.table_bytes, sources.size()));
}

void BatchTable::render(std::span<std::byte* const> tensors) { writer_->render(tensors); }

const pinfeed::detail::TableStage& batch_table_stage() {
  // Never destroyed, since a loader's threads may outlive the end of main().
  static const auto* const stage =
      new pinfeed::detail::TableStage{gpu::whole_batch_stage(), repair_table};
  return *stage;
}

}  // namespace pinfeed::vision::detail
