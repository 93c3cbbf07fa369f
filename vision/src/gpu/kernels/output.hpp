#pragma once

#include "gpu/kernels/readers.hpp"

namespace pinfeed::vision::detail::gpu {

/// The vertical pass of the resize, or finished pixels; then normalisation, dtype and
/// layout. A thread owns quads, which are four pixels in a row, and a block a run of one view's.
struct OutputKernel {
  static constexpr int kThreads = 256;
  static constexpr int kBlocksPerProcessor = 6;
  /// Enough to pay for copying the levels.
  static constexpr int kQuadsPerTile = 7 * kThreads;

  struct Shared {
    alignas(16) Levels levels;
  };

  static std::uint32_t grid(const KernelArgs& args) {
    return args.row_count * args.view_count * args.output_tiles_per_view;
  }

  PINFEED_HD static int count_quads(int width, int height) { return divide_up(width, 4) * height; }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& shared, const KernelArgs& args,
                             std::uint32_t block) {
    const std::uint32_t index = block / args.output_tiles_per_view;
    const int first = static_cast<int>(block % args.output_tiles_per_view) * kQuadsPerTile;
    const OutputJob& output = args.outputs[index % args.view_count];
    const std::size_t row = args.first_row + index / args.view_count;
    if (first >= count_quads(output.width, output.height)) return;

    team.each([&](int thread) {
      copy_together(&shared.levels, &output.levels, sizeof(shared.levels), thread, kThreads);
    });
    team.each([&](int thread) {
      const ViewJob& view = args.views[index];
      if (view.from_worker != nullptr) {
        const WorkersPixels source{view.from_worker, output.width, output.channels};
        write_as_dtype(shared, source, output, row, first, thread);
      } else if (view.pass < 0) {
        write_as_dtype(shared, PictureReader(args, view.picture), output, row, first, thread);
      } else {
        write_as_dtype(shared, ResizedRows(args, args.passes[view.pass]), output, row, first,
                       thread);
      }
    });
  }

 private:
  struct WorkersPixels {
    const std::uint8_t* bytes;
    int width;
    int channels;

    PINFEED_HD Words4 quad(int x, int y) const {
      Words4 pixels;
      PINFEED_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int at = (y * width + smaller(x + i, width - 1)) * channels;
        pixels[i] = channels == 1 ? bytes[at] : rgb_pixel(bytes[at], bytes[at + 1], bytes[at + 2]);
      }
      return pixels;
    }
  };

  /// One row of an output field.
  template <class Element>
  struct Target {
    using Four = Vector<Element, 4>;

    int width;
    int height;
    int channels;
    bool interleaved;
    Element* data;
    bool aligned;

    PINFEED_HD Target(const OutputJob& output, std::size_t row)
        : width(output.width),
          height(output.height),
          channels(output.channels),
          interleaved(output.channels_last && channels == 3),
          data(static_cast<Element*>(output.data) + row * channels * height * width),
          aligned(width % 4 == 0 && reinterpret_cast<std::uintptr_t>(data) % sizeof(Four) == 0) {}

    PINFEED_HD void write(const Shared& shared, const Words4& pixels, int x, int y) const {
      const auto level = [&](int i, int c) {
        return static_cast<Element>(shared.levels[c][byte_of(pixels[i], c)]);
      };
      const int at = y * width + x;
      const int count = smaller(width - x, 4);
      if (interleaved) {
        put(3 * at, {{level(0, 0), level(0, 1), level(0, 2), level(1, 0)}}, 3 * count);
        put(3 * at + 4, {{level(1, 1), level(1, 2), level(2, 0), level(2, 1)}}, 3 * count - 4);
        put(3 * at + 8, {{level(2, 2), level(3, 0), level(3, 1), level(3, 2)}}, 3 * count - 8);
        return;
      }
      PINFEED_UNROLL
      for (int c = 0; c < 3; ++c) {
        if (c == channels) break;
        put(c * height * width + at, {{level(0, c), level(1, c), level(2, c), level(3, c)}}, count);
      }
    }

    PINFEED_HD void put(int at, const Four& values, int count) const {
      if (aligned) return store(data + at, values);
      PINFEED_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (i < count) data[at + i] = values[i];
      }
    }
  };

  template <class Source>
  PINFEED_HD static void write_as_dtype(const Shared& shared, const Source& source,
                                        const OutputJob& output, std::size_t row, int first,
                                        int thread) {
    if (output.element_bytes == 1) {
      write_tile(shared, source, Target<std::uint8_t>(output, row), first, thread);
    } else if (output.element_bytes == 2) {
      write_tile(shared, source, Target<std::uint16_t>(output, row), first, thread);
    } else {
      write_tile(shared, source, Target<std::uint32_t>(output, row), first, thread);
    }
  }

  template <class Source, class Element>
  PINFEED_HD static void write_tile(const Shared& shared, const Source& source,
                                    const Target<Element>& target, int first, int thread) {
    const int across = divide_up(target.width, 4);
    const int end = smaller(first + kQuadsPerTile, count_quads(target.width, target.height));
    for (int quad = first + thread; quad < end; quad += kThreads) {
      const int x = quad % across * 4;
      const int y = quad / across;
      target.write(shared, source.quad(x, y), x, y);
    }
  }
};

}  // namespace pinfeed::vision::detail::gpu
