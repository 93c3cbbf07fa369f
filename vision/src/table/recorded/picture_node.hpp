#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include <pinfeed/detail/lazy_picture.hpp>

#include "table/recorded/picture_file.hpp"

namespace pinfeed::vision::detail {

/// Each channel of a result as a table of one channel of the input. Look-ups, splits and merges of
/// one picture fold into one of these.
struct ChannelMap {
  static constexpr std::array<std::uint8_t, 3> kInOrder{0, 1, 2};

  int level(int channel, int in) const {
    return levels.empty() ? in : byte_of(static_cast<Pixel>(levels[in]), channel);
  }
  /// Leaves `levels` empty if level(channel, in) changes nothing.
  template <class Level>
  void set_levels(const Level& level) {
    std::vector<std::int32_t> table(256);
    bool changes = false;
    for (int in = 0; in < 256; ++in) {
      const Pixel pixel = make_pixel([&](int c) { return level(c, in); });
      changes = changes || pixel != grey_pixel(in);
      table[in] = static_cast<std::int32_t>(pixel);
    }
    levels = changes ? std::move(table) : std::vector<std::int32_t>();
  }

  std::array<std::uint8_t, 3> sources = kInOrder;
  /// As LookUpOp reads them.
  std::vector<std::int32_t> levels{};
};

/// A call that can make any part of its result from a part of its input.
class Windowed {
 public:
  virtual ~Windowed() = default;
  /// What `part` of the result reads of the input.
  virtual Rect reach(Rect part) const = 0;
  /// `reached` is reach(part) of the input.
  virtual LazyPicture window_of(const LazyPicture& reached, Rect part) const = 0;
};

/// A leaf has a file or pixels. Any other node has a call, and all but a canvas an input.
struct PictureNode {
  /// What a later call may fold into one operation with itself.
  enum class Role : std::uint8_t { other, grey, mean_grey, smooth, hsv };

  bool is_leaf() const { return !call; }

  Size size;
  /// The longest way to a leaf.
  int depth = 0;
  /// The size of the largest leaf of pixels before it. 0 where that is worth holding.
  std::size_t kept_pixels = 0;
  Role role = Role::other;
  std::shared_ptr<const PictureNode> input{};
  std::shared_ptr<const PictureNode> other{};
  LazyPicture::Call call{};
  /// What the call does, if it is one of these.
  std::optional<ChannelMap> map{};
  std::optional<Pixel> colour{};
  std::unique_ptr<const Windowed> windowed{};

  std::unique_ptr<PictureFile> file{};
  /// Row by row.
  std::unique_ptr<Pixel[]> pixels{};
  HeldBytes held_pixels{};
};

/// Runs the call, for its errors and for the size. The caller may add to the node.
std::shared_ptr<PictureNode> make_node(const LazyPicture& input, LazyPicture::Call call,
                                       const LazyPicture* other = nullptr);
/// For a call that lists long tables, and whose size is known.
std::shared_ptr<PictureNode> make_node(const LazyPicture& input, Size size, LazyPicture::Call call,
                                       const LazyPicture* other = nullptr);

/// A batch must not hold the decoded photos of all its small images. The worker would shrink them
/// itself in the end, rather than copy them to the GPU. One pixel is a mean, which goes back into
/// its photo.
LazyPicture without_large_leaves(const LazyPicture& picture);

/// Throws std::invalid_argument.
void require(bool holds, const char* what);

}  // namespace pinfeed::vision::detail
