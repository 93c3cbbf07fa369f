#include "clips/frame_rows.hpp"

#include <utility>

#include <pinfeed/detail/list_rows.hpp>
#include <pinfeed/detail/messages.hpp>

namespace pinfeed::video::detail {

using pinfeed::detail::fail;
using vision::detail::array_at;

FrameRows::FrameRows(StageBatch& clips, const std::string& name, int frames)
    : batch_(clips), frames_(frames) {
  const ClipFields fields(name);
  std::size_t pixel_bytes = 0;
  for (std::size_t row = 0; row < clips.size(); ++row) {
    const StagedRow block = clips.row(fields.clip, row);
    const auto header =
        block.host.empty() ? ClipHeader() : vision::detail::load<ClipHeader>(block.host.data());
    if (header.frames.size_bytes != frames_ * sizeof(ClipFrame)) {
      fail(
          "row {} of the batch has no clip of {} frames for \"{}\". A data set that wraps a video "
          "data set must call its get() for every sample.",
          row, frames, name);
    }
    clips_.push_back({header, block});
    pixel_bytes += header.pictures * header.picture_bytes();
  }
  auto* next = pixel_bytes > 0 ? static_cast<std::byte*>(clips.scratch(pixel_bytes)) : nullptr;
  for (Clip& clip : clips_) {
    if (clip.header.form == ClipHeader::Form::tables) continue;
    clip.pixels = std::exchange(next, next + clip.header.pictures * clip.header.picture_bytes());
    point_tables_at_pixels(clip);
  }
}

/// Only the host reads a source, so the table's copy on the device can stay as it is.
void FrameRows::point_tables_at_pixels(Clip& clip) {
  const Extent extent = array_at<ClipFrame>(clip.block.host.data(), clip.header.frames)[0].table;
  const Bytes shared = array_at<std::byte>(clip.block.host.data(), extent);
  const std::byte* data = clip.block.device + (vision::detail::ImageTable::in(shared).data.data() -
                                               clip.block.host.data());
  // An extent counts from the table's data. If the pixels come before that, it wraps round.
  const std::uint64_t first =
      reinterpret_cast<std::uintptr_t>(clip.pixels) - reinterpret_cast<std::uintptr_t>(data);
  const std::size_t size_bytes = clip.header.picture_bytes();
  for (std::size_t picture = 0; picture < clip.header.pictures; ++picture) {
    only_source(clip.tables.emplace_back(shared.begin(), shared.end())).pixels = {
        first + picture * size_bytes, size_bytes};
  }
}

/// No table has files, so only tables are asked for.
StagedRow FrameRows::row(std::string_view /*name*/, std::size_t row) const {
  const Clip& clip = clips_[row / frames_];
  const std::byte* host = clip.block.host.data();
  const ClipFrame& frame = array_at<ClipFrame>(host, clip.header.frames)[row % frames_];
  return {clip.tables.empty() ? array_at<std::byte>(host, frame.table) : clip.tables[frame.picture],
          clip.block.device + frame.table.at};
}

Tensor FrameRows::add_output(std::string name, DType dtype, Shape shape) {
  const auto frames = static_cast<std::int64_t>(frames_);
  constexpr std::size_t kSidesOfAnImage = 3;
  if (shape.size() > kSidesOfAnImage) {
    shape[0] = frames;
    shape.insert(shape.begin(), std::ssize(clips_));
    return batch_.add_output(std::move(name), dtype, std::move(shape));
  }
  const std::size_t row = listed_frames_++ % size();
  Shape of_clip = shape;
  of_clip.insert(of_clip.begin(), frames);
  name.erase(name.rfind('['));
  if (row % frames_ == 0)
    listed_ =
        batch_.add_output(pinfeed::detail::list_row_name(name, row / frames_), dtype, of_clip);
  const Tensor& clip = listed_.value();
  if (clip.shape() != of_clip)
    fail("a function in the transform of \"{}\" left frames of different sizes in one clip.", name);
  return {std::move(name), dtype, std::move(shape),
          static_cast<std::byte*>(clip.raw_data()) + row % frames_ * (clip.size_bytes() / frames_),
          nullptr};
}

void FrameRows::refuse() { throw Error("the image stage asked a batch of clips about one frame."); }

}  // namespace pinfeed::video::detail
