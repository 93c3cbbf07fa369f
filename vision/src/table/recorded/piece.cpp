#include "table/recorded/piece.hpp"

#include <algorithm>
#include <cstring>

#include "program/placement.hpp"

namespace pinfeed::vision::detail {

Values::Values(std::string bytes) {
  // Enough for a table of levels. Longer values are told apart by comparing them.
  constexpr std::size_t kHashedBytes = 2048;
  const std::size_t hash = std::hash<std::string_view>()(
      std::string_view(bytes).substr(bytes.size() - std::min(bytes.size(), kHashedBytes)));
  data_ = std::make_shared<const Data>(Data{std::move(bytes), hash});
}

const Values& Values::levels() {
  static const Values* const levels = [] {
    std::string bytes(256, 0);
    for (int level = 0; level < 256; ++level) bytes[level] = static_cast<char>(level);
    return new Values(std::move(bytes));
  }();
  return *levels;
}

void Piece::set_box(AddressBox to) {
  box = std::move(to);
  box.normalise();
  last_address = box.last_address();
}

Piece Piece::with_box(AddressBox to) const {
  Piece piece{kind, {}, values, plane, partner, shift_x, shift_y};
  piece.set_box(std::move(to));
  return piece;
}

bool Piece::is_shaped_as(const Piece& other) const {
  const auto identity = [](const std::optional<Plane>& of) {
    return of ? of->picture.identity() : nullptr;
  };
  return kind == other.kind && identity(plane) == identity(other.plane) &&
         identity(partner) == identity(other.partner) && shift_x == other.shift_x &&
         shift_y == other.shift_y && box.origin.x == other.box.origin.x &&
         box.origin.y == other.box.origin.y && box.axes == other.box.axes;
}

std::string copy_elements(const char* memory, const AddressBox& box, int element_bytes) {
  std::string bytes(static_cast<std::size_t>(box.count()) * element_bytes, 0);
  const BoxAxis row = box.axes.empty() ? BoxAxis{} : box.axes.back();
  const BoxAxis* rows_end = box.axes.data() + box.axes.size() - (box.axes.empty() ? 0 : 1);
  char* to = bytes.data();
  with_element(element_bytes, [&]<class Element>(Element) {
    constexpr auto kBytes = static_cast<std::int64_t>(sizeof(Element));
    for_each_spot(box.origin, box.axes.data(), rows_end, [&](const Spot& first) {
      const char* from = memory + first.x * kBytes;
      if (row.step.x == 1) {
        std::memcpy(to, from, row.length * kBytes);
      } else {
        for (std::int64_t i = 0; i < row.length; ++i)
          std::memcpy(to + i * kBytes, from + i * row.step.x * kBytes, kBytes);
      }
      to += row.length * kBytes;
    });
  });
  return bytes;
}

void number_elements(AddressBox& box) {
  box.origin.x = 0;
  std::int64_t count = 1;
  for (auto axis = box.axes.rbegin(); axis != box.axes.rend(); ++axis) {
    axis->step.x = count;
    count *= axis->length;
  }
}

void compact_elements(Piece& piece, int element_bytes) {
  AddressBox compact = piece.box;
  number_elements(compact);
  const std::string_view bytes = piece.values.bytes();
  if (compact.axes == piece.box.axes && std::ssize(bytes) == compact.count() * element_bytes)
    return;
  piece.values = Values(copy_elements(piece.values.data(), piece.box, element_bytes));
  piece.set_box(std::move(compact));
}

}  // namespace pinfeed::vision::detail
