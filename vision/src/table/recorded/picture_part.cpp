#include "table/recorded/picture_part.hpp"

#include "program/program_builder.hpp"
#include "table/recorded/picture_node.hpp"

// NOLINTBEGIN(misc-no-recursion): nodes_left_ bounds it
namespace pinfeed::vision::detail {
namespace {

/// Moves a crop up through the calls that made a picture, as far as they allow.
class CropMover {
 public:
  LazyPicture part(const std::shared_ptr<const PictureNode>& node, Rect rect) {
    LazyPicture whole(node, 3);
    if (size_of_rect(rect) == node->size) return whole;
    if (!node->input) return whole.crop(rect.x, rect.y, rect.width, rect.height);
    if (--nodes_left_ >= 0) {
      if (auto made = remade(*node, rect)) return *std::move(made);
    }
    return whole.then([rect](ProgramBuilder& builder) { builder.crop(rect); });
  }

 private:
  std::optional<LazyPicture> remade(const PictureNode& node, Rect rect) {
    if (node.windowed) {
      const Rect reach = node.windowed->reach(rect);
      return node.windowed->window_of(part(node.input, reach), rect);
    }
    if (node.map) {
      auto copy = make_node(part(node.input, rect), node.call);
      copy->map = node.map;
      return LazyPicture(std::move(copy), 3);
    }
    // What a call does shows in the operations that it adds.
    ProgramBuilder builder;
    builder.start_from_result(node.input->size);
    node.call(builder);
    const std::span<const Operation> operations = builder.finish().operations;
    if (operations.size() != 1) return std::nullopt;
    const auto* pad = std::get_if<PadOp>(&operations.back());
    if (pad != nullptr && pad->mode == PaddingMode::constant)
      return padded(node, shifted_rect(rect, pad->left, pad->top), pad->fill);
    if (const auto* op = std::get_if<ResampleOp>(&operations.back());
        op != nullptr && op->orientation == 1 && op->grey == GreyAt::never && only_crops(*op))
      return padded(node, shifted_rect(rect, op->crop.x, op->crop.y), 0);
    if (const auto* op = std::get_if<PasteOp>(&operations.back())) return pasted(node, rect, *op);
    if (const auto* op = std::get_if<FillOp>(&operations.back())) {
      const Rect filled = shifted_rect(op->rect, -rect.x, -rect.y);
      return part(node.input, rect).fill(filled.x, filled.y, filled.width, filled.height, op->fill);
    }
    return std::nullopt;
  }

  /// `rect` of the node's input, which may reach past its edges.
  LazyPicture padded(const PictureNode& node, Rect rect, Pixel fill) {
    const Rect inside = overlap_of(rect, whole_rect(node.input->size));
    if (is_empty_rect(inside)) return LazyPicture::canvas(size_of_rect(rect), 3, fill);
    return part(node.input, inside)
        .crop(rect.x - inside.x, rect.y - inside.y, rect.width, rect.height, fill);
  }

  LazyPicture pasted(const PictureNode& node, Rect rect, PasteOp op) {
    const Rect covered =
        overlap_of(rect, shifted_rect(whole_rect(node.other->size), op.left, op.top));
    if (is_empty_rect(covered)) return part(node.input, rect);
    return part(node.input, rect)
        .paste(part(node.other, shifted_rect(covered, -op.left, -op.top)), covered.x - rect.x,
               covered.y - rect.y);
  }

  /// A node is made again for each way that leads to it, and their number can be exponential.
  int nodes_left_ = 100;
};

}  // namespace

LazyPicture part_of(const LazyPicture& picture, Rect rect) {
  return CropMover().part(picture.node(), rect).as_channels(picture.channels());
}

}  // namespace pinfeed::vision::detail
// NOLINTEND(misc-no-recursion)
