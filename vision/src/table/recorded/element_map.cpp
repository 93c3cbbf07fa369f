#include <algorithm>
#include <cstring>
#include <map>
#include <tuple>
#include <unordered_map>

#include "program/placement.hpp"
#include "table/recorded/piece.hpp"

namespace pinfeed::vision::detail {

/// Which of an operand's values goes with entry i of the result's table.
enum class OperandLookup : std::uint8_t { the_one, the_same, by_first_level, by_second_level };

/// The operands of some of the result's elements.
struct TableOperands {
  std::array<Values, 3> values{};
  std::array<OperandLookup, 3> lookups{};

  bool operator==(const TableOperands&) const = default;
};

struct TableOperandsHash {
  std::size_t operator()(const TableOperands& operands) const {
    return ValuesHash()(operands.values);
  }
};

/// A piece of the result, which still lacks its values.
struct MappedPiece {
  Piece piece;
  TableOperands operands{};
  std::size_t table = 0;
};

namespace {

OperandLookup lookup_of(const Piece& piece) {
  if (piece.kind == Piece::Kind::constant) return OperandLookup::the_one;
  return piece.kind == Piece::Kind::pixels ? OperandLookup::by_first_level
                                           : OperandLookup::the_same;
}

/// Mirrored copies of pictures. The channels of one must get the same copy.
class Mirrors {
 public:
  /// Makes `plane` run the same ways as the piece that it meets in `box`, where a flip can.
  void align(Plane& plane, AddressBox& box) {
    const Size size = plane.picture.size();
    const bool across = mirror(box, &Spot::x, &Spot::other_x, size.width);
    const bool down = mirror(box, &Spot::y, &Spot::other_y, size.height);
    if (!across && !down) return;
    const std::tuple key(plane.picture.identity(), across, down);
    plane.picture = made_.try_emplace(key, plane.picture.flip(across, down)).first->second;
  }

 private:
  using Coordinate = std::int64_t Spot::*;

  static bool mirror(AddressBox& box, Coordinate own, Coordinate other, int length) {
    const auto opposes = [&](const BoxAxis& axis) {
      return axis.length > 1 && axis.step.*own * axis.step.*other < 0;
    };
    if (std::ranges::none_of(box.axes, opposes)) return false;
    box.origin.*other = length - 1 - box.origin.*other;
    for (BoxAxis& axis : box.axes) axis.step.*other *= -1;
    return true;
  }

  std::map<std::tuple<const void*, bool, bool>, LazyPicture> made_;
};

/// Where the operands so far meet a piece of the next one.
std::optional<MappedPiece> join_operand(const MappedPiece& so_far, const Piece& next,
                                        std::size_t operand, AddressBox box, Mirrors& mirrors) {
  const bool is_first = so_far.piece.kind == Piece::Kind::constant;
  MappedPiece both{(is_first ? next : so_far.piece).with_box({}), so_far.operands};
  both.operands.values[operand] = next.values;
  both.operands.lookups[operand] = lookup_of(next);

  if (!is_first && next.kind != Piece::Kind::constant) {
    const auto moves_alike = [](const BoxAxis& axis) {
      return axis.length == 1 ||
             (axis.step.x == axis.step.other_x && axis.step.y == axis.step.other_y);
    };
    Piece& piece = both.piece;
    std::optional<Plane> plane = next.plane;
    if (next.kind != Piece::Kind::pixels || !piece.plane || !plane) return {};
    mirrors.align(*plane, box);
    if (!std::ranges::all_of(box.axes, moves_alike)) return {};
    const std::int64_t shift_x = box.origin.other_x - box.origin.x;
    const std::int64_t shift_y = box.origin.other_y - box.origin.y;
    if (plane != piece.plane || shift_x != 0 || shift_y != 0) {
      if (piece.partner &&
          (plane != piece.partner || shift_x != piece.shift_x || shift_y != piece.shift_y))
        return {};
      piece = {Piece::Kind::pairs, {}, {}, piece.plane, plane, shift_x, shift_y};
      both.operands.lookups[operand] = OperandLookup::by_second_level;
    }
  }
  const auto own = [&](const Spot& spot) {
    return is_first ? Spot{spot.address, spot.other_x, spot.other_y}
                    : Spot{spot.address, spot.x, spot.y};
  };
  box.origin = own(box.origin);
  for (BoxAxis& axis : box.axes) axis.step = own(axis.step);
  both.piece.set_box(std::move(box));
  return both;
}

/// In this order the last one written anywhere joins the topmost pieces there.
bool join_operand(std::vector<MappedPiece>& mapped, const std::vector<Piece>& next,
                  std::size_t operand) {
  constexpr std::size_t kMostJoinedPieces = 1 << 16;
  std::vector<MappedPiece> joined;
  Mirrors mirrors;
  std::vector<AddressBox> meetings;
  for (const MappedPiece& so_far : mapped) {
    for (const Piece& piece : next) {
      if (piece.is_apart_from(so_far.piece.box.origin.address, so_far.piece.last_address)) continue;
      meetings.clear();
      if (!intersect_boxes(so_far.piece.box, piece.box, meetings)) return false;
      for (AddressBox& box : meetings) {
        std::optional<MappedPiece> both =
            join_operand(so_far, piece, operand, std::move(box), mirrors);
        if (!both || joined.size() == kMostJoinedPieces) return false;
        joined.push_back(std::move(*both));
      }
    }
  }
  mapped = std::move(joined);
  return true;
}

template <class Element, class Test>
bool any_element(std::string_view bytes, const Test& test) {
  bool found = false;
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(Element)) {
    Element element;
    std::memcpy(&element, bytes.data() + at, sizeof(Element));
    found |= test(element);
  }
  return found;
}

template <class Element>
constexpr auto kSignBit = static_cast<Element>(Element{1} << (8 * sizeof(Element) - 1));

}  // namespace

struct ElementMap::State {
  struct Table {
    TableOperands operands;
    std::size_t size = 0;
    bool is_of_pairs = false;
  };

  /// Gives each piece a table, which those with equal operands share.
  void list_tables() {
    std::unordered_map<TableOperands, std::size_t, TableOperandsHash> numbers;
    for (MappedPiece& entry : mapped) {
      Piece& piece = entry.piece;
      std::size_t length = piece.partner ? 256 * 256 : (piece.plane ? 256 : 1);
      if (piece.kind == Piece::Kind::elements) {
        const auto& lookups = entry.operands.lookups;
        const auto operand = std::ranges::find(lookups, OperandLookup::the_same) - lookups.begin();
        compact_elements(piece, operands[operand].element_bytes);
        entry.operands.values[operand] = piece.values;
        length = piece.box.count();
      }
      const auto [number, is_new] = numbers.try_emplace(entry.operands, tables.size());
      entry.table = number->second;
      if (!is_new) continue;
      tables.push_back({entry.operands, length, piece.partner.has_value()});
      size += length;
    }
  }

  std::vector<Strided> operands;
  std::vector<MappedPiece> mapped{};
  std::vector<Table> tables{};
  std::size_t size = 0;
};

ElementMap::ElementMap(std::unique_ptr<State> state) : state_(std::move(state)) {}
ElementMap::~ElementMap() = default;

std::unique_ptr<ElementMap> ElementMap::of(std::span<const Strided> operands,
                                           const std::vector<std::int64_t>& shape,
                                           const std::vector<std::int64_t>& strides) {
  if (operands.empty() || operands.size() > TableOperands().values.size()) return nullptr;
  auto state = std::make_unique<State>(State{{operands.begin(), operands.end()}});
  for (std::size_t i = 0; i < operands.size(); ++i) {
    std::optional<std::vector<Piece>> pieces = read_pieces(operands[i], shape, strides);
    if (!pieces || std::ranges::count(*pieces, Piece::Kind::floats, &Piece::kind) > 0)
      return nullptr;
    if (i > 0) {
      if (!join_operand(state->mapped, *pieces, i)) return nullptr;
      continue;
    }
    for (Piece& piece : *pieces) {
      const TableOperands first{{piece.values}, {lookup_of(piece)}};
      state->mapped.push_back({std::move(piece), first});
    }
  }
  state->list_tables();
  // Tables that are longer than the result would cost more than they save.
  std::size_t count = 1;
  for (const std::int64_t length : shape) count *= length;
  if (state->size > std::max<std::size_t>(count, 1 << 20)) return nullptr;
  return std::unique_ptr<ElementMap>(new ElementMap(std::move(state)));
}

std::size_t ElementMap::size() const noexcept { return state_->size; }

std::size_t ElementMap::size_bytes(std::size_t operand) const {
  return size() * state_->operands.at(operand).element_bytes;
}

void ElementMap::copy_values(std::size_t operand, std::byte* to) const {
  with_element(state_->operands.at(operand).element_bytes, [&]<class Element>(Element) {
    for (const State::Table& table : state_->tables) {
      const char* from = table.operands.values[operand].data();
      const auto copy = [&](const auto& index) {
        for (std::size_t i = 0; i < table.size; ++i)
          std::memcpy(to + i * sizeof(Element), from + index(i) * sizeof(Element), sizeof(Element));
      };
      const OperandLookup lookup = table.operands.lookups[operand];
      if (lookup == OperandLookup::the_one) {
        copy([](std::size_t) { return std::size_t{0}; });
      } else if (lookup == OperandLookup::the_same || !table.is_of_pairs) {
        std::memcpy(to, from, table.size * sizeof(Element));
      } else if (lookup == OperandLookup::by_first_level) {
        copy([](std::size_t i) { return i / 256; });
      } else {
        copy([](std::size_t i) { return i % 256; });
      }
      to += table.size * sizeof(Element);
    }
  });
}

bool ElementMap::has_negative_zero() const {
  bool found = false;
  for (std::size_t operand = 0; operand < state_->operands.size(); ++operand) {
    with_element(state_->operands[operand].element_bytes, [&]<class Element>(Element) {
      const auto is_it = [](Element bits) { return sizeof bits > 1 && bits == kSignBit<Element>; };
      for (const State::Table& table : state_->tables)
        found |= any_element<Element>(table.operands.values[operand].bytes(), is_it);
    });
  }
  return found;
}

bool ElementMap::write(const Strided& to, const std::byte* results, std::uint64_t infinity) const {
  const auto overlaps = [&](const Strided& operand) { return views_overlap(to, operand); };
  if (to.element_bytes > 8 || std::ranges::any_of(state_->operands, overlaps)) return false;
  std::string_view bytes(reinterpret_cast<const char*>(results), size() * to.element_bytes);
  bool has_nan = false;
  with_element(to.element_bytes, [&]<class Element>(Element) {
    has_nan = infinity != 0 && any_element<Element>(bytes, [&](Element bits) {
                return (bits & (kSignBit<Element> - 1)) > static_cast<Element>(infinity);
              });
  });
  if (has_nan) return false;

  std::vector<Values> tables;
  for (const State::Table& table : state_->tables) {
    tables.emplace_back(std::string(bytes.substr(0, table.size * to.element_bytes)));
    bytes.remove_prefix(table.size * to.element_bytes);
  }
  std::vector<Piece> pieces;
  pieces.reserve(state_->mapped.size());
  for (const MappedPiece& entry : state_->mapped)
    pieces.emplace_back(entry.piece).values = tables[entry.table];
  return store_pieces(to, std::move(pieces));
}

}  // namespace pinfeed::vision::detail
