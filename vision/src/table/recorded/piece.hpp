#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <pinfeed/detail/lazy_storage.hpp>

#include "table/recorded/address_box.hpp"

namespace pinfeed::vision::detail {

/// Elements that never change, so that pieces share them.
class Values {
 public:
  Values() = default;
  explicit Values(std::string bytes);

  std::string_view bytes() const { return data_ ? data_->bytes : std::string_view(); }
  const char* data() const { return data_->bytes.data(); }
  std::size_t hash() const { return data_ ? data_->hash : 0; }
  bool operator==(const Values& other) const { return data_ == other.data_ || is_equal(other); }

  /// The bytes 0 to 255.
  static const Values& levels();

 private:
  struct Data {
    std::string bytes;
    std::size_t hash = 0;
  };
  bool is_equal(const Values& other) const {
    return hash() == other.hash() && bytes() == other.bytes();
  }
  std::shared_ptr<const Data> data_;
};

struct ValuesHash {
  std::size_t operator()(const std::array<Values, 3>& all) const {
    return all[0].hash() + 31 * (all[1].hash() + 31 * all[2].hash());
  }
};

/// One channel of a picture.
struct Plane {
  LazyPicture picture;
  int channel = 0;

  bool operator==(const Plane& other) const {
    return picture.identity() == other.picture.identity() && channel == other.channel;
  }
};

/// Says what the elements in a box of a storage are.
struct Piece {
  enum class Kind : std::uint8_t {
    /// The one value.
    constant,
    /// The value number x.
    elements,
    /// One of 256 values, by the plane's level at (x, y).
    pixels,
    /// One of 256 x 256, by that level and then the partner's at (x, y) + shift.
    pairs,
    /// The float at (x, y) of a float plane, as the DType that is the one byte of the values.
    floats,
  };

  Kind kind = Kind::constant;
  /// Normalised and nested.
  AddressBox box{};
  Values values{};
  std::optional<Plane> plane{};
  std::optional<Plane> partner{};
  std::int64_t shift_x = 0;
  std::int64_t shift_y = 0;
  /// The box's, kept since most pieces are passed over by their range alone.
  std::int64_t last_address = 0;

  void set_box(AddressBox to);
  Piece with_box(AddressBox to) const;
  bool is_apart_from(std::int64_t first, std::int64_t last) const {
    return last_address < first || last < box.origin.address;
  }
  /// Whether it reads the same pictures at the same coordinates, in whatever channel and table.
  bool is_shaped_as(const Piece& other) const;
};

/// The elements of `memory` at the box's x, by rising address.
std::string copy_elements(const char* memory, const AddressBox& box, int element_bytes);
/// Makes x the position in such a copy.
void number_elements(AddressBox& box);
/// Of a piece of elements: leaves it only those that it has, by rising address.
void compact_elements(Piece& piece, int element_bytes);

/// A copy of `from`, broadcast to `shape`, as pieces of a storage that has these strides and starts
/// at the address 0. It is defined beside LazyStorage, as are the next two.
std::optional<std::vector<Piece>> read_pieces(const Strided& from,
                                              const std::vector<std::int64_t>& shape,
                                              const std::vector<std::int64_t>& strides);
/// Writes such pieces, which cover the view, into its storage.
bool store_pieces(const Strided& to, std::vector<Piece> pieces);
/// Whether a library that writes one lazy view might read elements of the other after that.
bool views_overlap(const Strided& to, const Strided& from);

}  // namespace pinfeed::vision::detail
