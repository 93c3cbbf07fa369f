#include <pinfeed/detail/lazy_picture.hpp>

#include "program/program_builder.hpp"
#include "table/recorded/picture_node.hpp"
#include "table/table_writer.hpp"

namespace pinfeed::vision::detail {

// NOLINTNEXTLINE(misc-no-recursion): a picture's depth is limited
void PictureLowering::announce(const std::shared_ptr<const PictureNode>& node) {
  if (!node) return;
  Entry& entry = entries_[node.get()];
  if (entry.uses++ > 0) return;
  entry.node = node;
  announce(node->input);
  announce(node->other);
}

std::int32_t PictureLowering::program_of(const LazyPicture& picture) {
  announce(picture);
  return lower(*picture.node());
}

// NOLINTNEXTLINE(misc-no-recursion): a picture's depth is limited
std::int32_t PictureLowering::lower(const PictureNode& last) {
  Entry& entry = entries_.at(&last);
  if (entry.program >= 0) return entry.program;

  // A program has one second input, and begins after any node that others need too.
  std::vector<const PictureNode*> chain;
  const PictureNode* other = nullptr;
  const PictureNode* start = &last;
  for (; start != nullptr && !start->is_leaf(); start = start->input.get()) {
    const bool has_another = start->other && other != nullptr && start->other.get() != other;
    const bool is_shared = start != &last && start->input && entries_.at(start).uses > 1;
    if (has_another || is_shared) break;
    if (start->other) other = start->other.get();
    chain.push_back(start);
  }

  const std::int32_t second = other == nullptr ? -1 : lower(*other);
  Input input;
  ProgramBuilder builder;
  if (start == nullptr) {
    builder.start_from_result({});
  } else if (start->is_leaf()) {
    input = Input::source(source_of(*start));
    builder.start_from_source(start->size);
  } else {
    input = Input::program(lower(*start));
    builder.start_from_result(start->size);
  }
  for (auto node = chain.rbegin(); node != chain.rend(); ++node) (*node)->call(builder);
  return entry.program = table_.add_program(builder.finish(), input, second);
}

std::int32_t PictureLowering::source_of(const PictureNode& leaf) {
  std::int32_t& source = entries_.at(&leaf).source;
  if (source >= 0) return source;
  if (leaf.file) return source = leaf.file->add_to(table_, is_for_gpu_).number;
  const Picture pixels{leaf.pixels.get(), leaf.size.width, whole_rect(leaf.size), leaf.size};
  return source = table_.add_pixels(pixels, Route::uncounted).number;
}

void LazyPicture::render(std::uint8_t* first, ByteStrides strides) const {
  std::array<std::uint8_t, std::size_t{3} * 256> levels{};
  for (std::size_t i = 0; i < levels.size(); ++i) levels[i] = static_cast<std::uint8_t>(i);
  TableWriter table;
  PictureLowering lowering(table, false);
  table.place({.channels = channels_,
               .program = lowering.program_of(*this),
               .part = whole_rect(size()),
               .channel_stride = strides.channel,
               .across = {{strides.column}},
               .down = {{strides.row}},
               .values = table.add_data<std::uint8_t>(levels)});
  auto* const tensor = reinterpret_cast<std::byte*>(first);
  table.render({&tensor, 1});
}

}  // namespace pinfeed::vision::detail
