#pragma once

#include "render/gpu/kernels/readers.hpp"

namespace pinfeed::vision::detail::gpu {

/// Calls use(reader) for a placement's pixels. The reader may do the vertical half of a resize.
template <class Use>
PINFEED_HD void with_pixels(const KernelArgs& args, const PlacementWork& work, const Use& use) {
  if (work.resample < 0) return use(PictureReader(args, work.picture));
  use(ResizedRows(args, args.resamples[work.resample]));
}

/// Writes whole rows of pixels, as planes or interleaved, through their levels. A thread owns
/// quads, which are four pixels in a row, and a block a run of one placement's.
struct PlainPlaceKernel {
  static constexpr int kThreads = 256;
  static constexpr int kBlocksPerProcessor = 6;
  /// Enough to pay for copying the levels.
  static constexpr int kQuadsPerTile = 7 * kThreads;

  struct Shared {
    alignas(16) std::array<std::byte, sizeof(std::uint32_t) * 3 * 256> levels;
  };

  static std::uint32_t grid(const KernelArgs& args) { return args.tiles.count; }

  /// It counts elements with an int.
  static bool takes(const Placement& place) {
    const std::int64_t reach = std::abs(place.down.strides[0]) * place.part.height +
                               std::abs(place.channel_stride) * place.channels +
                               place.across.strides[0] * place.part.width;
    return place.is_plain() && place.element_bytes <= 4 && place.part.x % 4 == 0 && reach < INT_MAX;
  }
  PINFEED_HD static int count_quads(Rect part) { return divide_up(part.width, 4) * part.height; }
  static int count_tiles(const Placement& place) {
    return divide_up(count_quads(place.part), kQuadsPerTile);
  }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& shared, const KernelArgs& args,
                             std::uint32_t block) {
    const PlacementWork& work = args.placements[args.owner_of_tile(block)];
    const int first = static_cast<int>(args.tiles.first + block - work.tiles.first) * kQuadsPerTile;
    team.each([&](int thread) {
      copy_together(&shared.levels, work.data + work.place.values.at,
                    static_cast<int>(work.place.values.size_bytes), thread, kThreads);
    });
    team.each([&](int thread) {
      with_pixels(args, work, [&](const auto& source) {
        with_element(work.place.element_bytes, [&]<class Element>(Element) {
          if constexpr (sizeof(Element) <= 4)
            write_tile(source, Target<Element>(shared, work), first, thread);
        });
      });
    });
  }

 private:
  template <class Element>
  struct Target {
    using Four = Vector<Element, 4>;

    const std::byte* levels;
    Element* data;
    Rect part;
    int channels;
    int row_stride;
    /// 0 for interleaved channels.
    int plane_stride;
    bool is_aligned;

    PINFEED_HD Target(const Shared& shared, const PlacementWork& work)
        : levels(shared.levels.data()),
          data(static_cast<Element*>(work.tensor) + work.place.offset),
          part(work.place.part),
          channels(work.place.channels),
          row_stride(static_cast<int>(work.place.down.strides[0])),
          plane_stride(work.place.across.strides[0] == 3
                           ? 0
                           : static_cast<int>(channels == 1 ? 4 : work.place.channel_stride)),
          is_aligned((row_stride | plane_stride) % 4 == 0 &&
                     reinterpret_cast<std::uintptr_t>(data) % sizeof(Four) == 0) {}

    PINFEED_HD void write(const Words4& pixels, int x, int y) const {
      const auto level = [&](int i, int c) {
        return load<Element>(levels + sizeof(Element) * (256 * c + byte_of(pixels[i], c)));
      };
      const int count = smaller(part.width - x, 4);
      if (plane_stride == 0) {
        const int at = y * row_stride + 3 * x;
        put(at, {{level(0, 0), level(0, 1), level(0, 2), level(1, 0)}}, 3 * count);
        put(at + 4, {{level(1, 1), level(1, 2), level(2, 0), level(2, 1)}}, 3 * count - 4);
        put(at + 8, {{level(2, 2), level(3, 0), level(3, 1), level(3, 2)}}, 3 * count - 8);
        return;
      }
      PINFEED_UNROLL
      for (int c = 0; c < 3; ++c) {
        if (c == channels) break;
        put(c * plane_stride + y * row_stride + x,
            {{level(0, c), level(1, c), level(2, c), level(3, c)}}, count);
      }
    }

    PINFEED_HD void put(int at, const Four& values, int count) const {
      if (is_aligned && count >= 4) return store(data + at, values);
      PINFEED_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (i < count) data[at + i] = values[i];
      }
    }
  };

  template <class Source, class Element>
  PINFEED_HD static void write_tile(const Source& source, const Target<Element>& target, int first,
                                    int thread) {
    const int across = divide_up(target.part.width, 4);
    const int end = smaller(first + kQuadsPerTile, count_quads(target.part));
    for (int quad = first + thread; quad < end; quad += kThreads) {
      const int x = quad % across * 4;
      const int y = quad / across;
      target.write(source.quad(target.part.x + x, target.part.y + y), x, y);
    }
  }
};

/// Writes any placement. A thread owns items, which are quads of pixels or else single elements,
/// and a block a run of one placement's.
struct PlaceKernel {
  static constexpr int kThreads = 256;
  static constexpr int kBlocksPerProcessor = 4;
  static constexpr int kItemsPerTile = 16 * kThreads;
  struct Shared {};

  static std::uint32_t grid(const KernelArgs& args) { return args.tiles.count; }

  PINFEED_HD static int items_across(const Placement& place) {
    return place.program < 0 ? place.part.width : divide_up(place.part.x % 4 + place.part.width, 4);
  }
  static int count_tiles(const Placement& place) {
    return divide_up(items_across(place) * place.part.height, kItemsPerTile);
  }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& /*shared*/, const KernelArgs& args,
                             std::uint32_t block) {
    const PlacementWork& work = args.placements[args.owner_of_tile(block)];
    const int first = static_cast<int>(args.tiles.first + block - work.tiles.first) * kItemsPerTile;
    team.each([&](int thread) {
      const Placement place = work.place;
      const int across = items_across(place);
      const int end = smaller(first + kItemsPerTile, across * place.part.height);
      with_element(place.element_bytes, [&]<class Element>(Element) {
        auto* tensor = static_cast<Element*>(work.tensor);
        const auto* values = reinterpret_cast<const Element*>(work.data + place.values.at);
        for (int item = first + thread; item < end; item += kThreads) {
          if (place.program >= 0) {
            write_quad(args, work, place, tensor, values, {item % across * 4, item / across});
          } else {
            tensor[place.offset_of(item % across, item / across)] =
                values[place.content == Content::constant ? 0 : item];
          }
        }
      });
    });
  }

 private:
  template <class Element>
  PINFEED_HD static void write_quad(const KernelArgs& args, const PlacementWork& work,
                                    const Placement& place, Element* tensor, const Element* values,
                                    Point quad) {
    const Point from{(place.part.x & ~3) + quad.x, place.part.y + quad.y};
    Words4 pixels{};
    with_pixels(args, work, [&](const auto& source) { pixels = source.quad(from.x, from.y); });
    const Words4 partners =
        place.partner < 0 ? pixels : PictureReader(args, work.partner).quad(from.x, from.y);
    PINFEED_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int x = from.x + i - place.part.x;
      if (x >= 0 && x < place.part.width)
        place.write(tensor, values, x, quad.y, pixels[i], partners[i]);
    }
  }
};

}  // namespace pinfeed::vision::detail::gpu
