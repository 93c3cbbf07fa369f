#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include <pinfeed/vision/steps.hpp>

namespace pinfeed::vision::detail {

class ProgramBuilder;
class TableWriter;
struct PictureNode;

/// Of 8-bit levels in memory. Any may be negative.
struct ByteStrides {
  std::ptrdiff_t row = 0;
  std::ptrdiff_t column = 0;
  std::ptrdiff_t channel = 0;
};

/// Pixels of one or three 8-bit channels, held as the calls that would make them. It never changes
/// and is never empty, and copies share everything. A wrong argument throws std::invalid_argument.
class LazyPicture {
 public:
  /// Red, green and blue, from the lowest byte. A single channel repeats its level in all three.
  using Colour = std::uint32_t;
  /// Owns what it needs. It runs once when it is recorded, and again for each table.
  using Call = std::function<void(ProgramBuilder&)>;

  /// Copies a JPEG or PNG of 8-bit grey or RGB, whose pixels are taken as stored. Nothing for any
  /// other file, and for one that looks damaged.
  static std::optional<LazyPicture> from_file(std::span<const std::byte> file, std::string name);
  /// Copies them.
  static LazyPicture from_pixels(const std::uint8_t* first, Size size, int channels,
                                 ByteStrides strides);
  static LazyPicture canvas(Size size, int channels, Colour colour);
  /// Of three pictures with one channel each.
  static LazyPicture merge(const LazyPicture& red, const LazyPicture& green,
                           const LazyPicture& blue);

  LazyPicture(std::shared_ptr<const PictureNode> node, int channels) noexcept
      : node_(std::move(node)), channels_(channels) {}

  Size size() const noexcept;
  int channels() const noexcept { return channels_; }
  const std::shared_ptr<const PictureNode>& node() const noexcept { return node_; }
  const void* identity() const noexcept { return node_.get(); }
  /// Of a canvas.
  std::optional<Colour> plain_colour() const noexcept;
  /// Of a file, and otherwise 1.
  int exif_orientation() const;

  LazyPicture then(Call call) const;
  /// The call's operations read `other` as their second input.
  LazyPicture then(Call call, const LazyPicture& other) const;
  /// For a call that does the same to each channel. It goes before a change of their order, which
  /// a later one may then undo.
  LazyPicture then_on_each_channel(Call call) const;

  /// From three to one only if all three are equal.
  LazyPicture as_channels(int channels) const;
  /// The rectangle may reach past the edges.
  LazyPicture crop(int x, int y, int width, int height, Colour fill = 0,
                   PaddingMode mode = PaddingMode::constant) const;
  LazyPicture flip(bool horizontally, bool vertically) const;
  LazyPicture transpose() const;
  /// The result's pixel (x, y) is (columns[x], rows[y]).
  LazyPicture pick(std::vector<std::int32_t> columns, std::vector<std::int32_t> rows) const;
  /// 256 levels for all channels, or for each of three.
  LazyPicture look_up(std::span<const std::uint8_t> table) const;
  LazyPicture choose_channels(std::span<const int> numbers) const;
  LazyPicture paste(const LazyPicture& piece, int x, int y) const;
  LazyPicture fill(int x, int y, int width, int height, Colour colour) const;
  /// 256 x 256 levels, by this picture's and then the other's, for all channels or each of three.
  LazyPicture look_up_pair(const LazyPicture& other, std::span<const std::uint8_t> table) const;

  /// On the CPU. Throws SampleError, with the name of a damaged file.
  void render(std::uint8_t* first, ByteStrides strides) const;

 private:
  std::shared_ptr<const PictureNode> node_;
  int channels_;
};

/// Writes pictures into one table as programs. The table points into them, so this must live until
/// it has been rendered or stored.
class PictureLowering {
 public:
  PictureLowering(TableWriter& table, bool is_for_gpu) : table_(table), is_for_gpu_(is_for_gpu) {}

  /// What announced pictures have in common is made only once.
  void announce(const LazyPicture& picture) { announce(picture.node()); }
  /// Throws SampleError.
  std::int32_t program_of(const LazyPicture& picture);

 private:
  struct Entry {
    std::shared_ptr<const PictureNode> node;
    int uses = 0;
    std::int32_t program = -1;
    std::int32_t source = -1;
  };

  void announce(const std::shared_ptr<const PictureNode>& node);
  std::int32_t lower(const PictureNode& last);
  std::int32_t source_of(const PictureNode& leaf);

  TableWriter& table_;
  bool is_for_gpu_;
  std::unordered_map<const PictureNode*, Entry> entries_;
};

}  // namespace pinfeed::vision::detail
