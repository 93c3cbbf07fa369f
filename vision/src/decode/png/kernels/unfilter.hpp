#pragma once

#include "decode/png/kernels/arrange.hpp"

namespace pinfeed::vision::detail::gpu::png {

/// All five filters in one formula, since the rows of a warp may have any. With the neighbours that
/// they do not read as zeros, the first three are cases of Paeth's.
class Predictor {
 public:
  PINFEED_HD explicit Predictor(PngFilter filter)
      : left_mask_(filter == PngFilter::none || filter == PngFilter::up ? 0 : 255),
        above_mask_(filter >= PngFilter::up ? 255 : 0),
        corner_mask_(filter == PngFilter::paeth ? 255 : 0),
        averages_(filter == PngFilter::average) {}

  /// Only the low byte of each counts.
  PINFEED_HD int operator()(int left, int above, int corner) const {
    left &= left_mask_;
    above &= above_mask_;
    corner &= corner_mask_;
    // As predict_paeth() in row_loops.cpp.
    const int low = smaller(left, above);
    const int high = larger(left, above);
    const int pivot = 3 * corner - above - left;
    const int nearest = pivot <= low ? high : pivot < high ? corner : low;
    return averages_ ? (left + above) >> 1 : nearest;
  }

 private:
  int left_mask_;
  int above_mask_;
  int corner_mask_;
  bool averages_;
};

/// Gives the verdict on a file, and turns its arranged units into pixels, in place. A block of
/// threads owns a band. A thread owns a row, and is one quad behind the row above. For a band's
/// first thread that row is another block's, which has started before it.
struct UnfilterKernel {
  static constexpr int kThreads = kBandRows;
  static constexpr int kBlocksPerProcessor = 1024 / kThreads;

  struct Shared {
    /// The quads of the last step and of this one. Thread t writes t + 1, and has t above it.
    std::array<std::array<Words4, kThreads + 1>, 2> made;
    /// Loaded a step ahead.
    std::array<Words4, kThreads> filtered;
    std::array<std::uint32_t, kThreads> corners;
    std::array<Pixel, 256> colours;
    int band;
  };

  static std::uint32_t grid(const PngArgs& args) { return args.band_count; }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& shared, const PngArgs& args, std::uint32_t block) {
    const PngWork image = args.owner(args.band_owners_at, block);
    team.each([&](int thread) {
      if (thread == 0) shared.band = static_cast<int>(take_next(args.state(image).bands_taken));
      if (block == image.bands.first && finds_damage(args, image, thread))
        set_bits(*image.rejection, 1);
      for (int i = thread; !image.layout.has_rgb() && i < 256; i += kThreads)
        shared.colours[i] = image.layout.pixel_of(i, image.file);
    });
    if (!args.state(image).has_symbols()) return;
    image.layout.has_rgb() ? unfilter<3>(team, shared, args, image)
                           : unfilter<1>(team, shared, args, image);
  }

 private:
  /// In each word of a carried quad.
  static constexpr std::uint32_t kMade = 1U << 31;

  struct Place {
    int quad;
    int y;
  };

  PINFEED_HD static bool finds_damage(const PngArgs& args, const PngWork& image, int thread) {
    constexpr std::uint64_t kModulus = 65521;
    const FileState& state = args.state(image);
    if (!state.has_symbols()) return true;
    const std::uint64_t adler =
        (image.inflated_bytes() + state.weighted_sum) % kModulus << 16 | (1 + state.sum) % kModulus;
    const Symbol* symbols = args.at<Symbol>(image.symbols_at);
    Symbol highest = 0;
    for (int y = thread; y < image.layout.height; y += kThreads)
      highest = larger(highest, symbols[std::ptrdiff_t{y} * image.layout.row_bytes()]);
    return adler != state.stored_adler || static_cast<PngFilter>(highest) > PngFilter::paeth;
  }

  template <int Channels, class Team>
  PINFEED_HD static void unfilter(Team& team, Shared& shared, const PngArgs& args,
                                  const PngWork& image) {
    const int band = shared.band;
    const int quads = image.unit_quads();
    const int rows = smaller(image.rows() - band * kThreads, kThreads);
    auto* picture = args.at<Words4>(image.picture_at);
    for (int step = -1; step < rows - 1 + quads; ++step) {
      team.each([&](int thread) {
        const Place here{step - thread, band * kThreads + thread};
        if (thread >= rows || here.quad < -1 || here.quad >= quads) return;
        const int next = here.quad + 1;
        const bool has_next = next < quads;
        const bool takes_over = has_next && thread == 0 && band > 0;
        const Words4 filtered = has_next ? picture[place_of_quad(image, next, here.y)] : Words4{};
        Words4 above =
            takes_over ? observe_quad(carried_row(args, image, band - 1)[next]) : Words4{};

        auto& made = shared.made[step & 1];
        if (here.quad >= 0) {
          const Words4 units = unfilter_quad<Channels>(shared, ~step & 1, thread, here.quad == 0);
          made[thread + 1] = units;
          if (thread == kThreads - 1)
            publish_quad(carried_row(args, image, band)[here.quad], units);
          write_pixels<Channels>(shared, image, picture, here, units);
        }

        shared.filtered[thread] = filtered;
        while (takes_over && (above[0] & above[1] & above[2] & above[3] & kMade) == 0) {
          back_off();
          above = observe_quad(carried_row(args, image, band - 1)[next]);
        }
        if (thread == 0) made[0] = above;
      });
    }
  }

  PINFEED_HD static Words4 observe_quad(const Words4& quad) {
    return {{observe(quad[0]), observe(quad[1]), observe(quad[2]), observe(quad[3])}};
  }

  PINFEED_HD static void publish_quad(Words4& quad, const Words4& units) {
    PINFEED_UNROLL
    for (int i = 0; i < 4; ++i) publish(quad[i], units[i] | kMade);
  }

  template <int Channels>
  PINFEED_HD static Words4 unfilter_quad(Shared& shared, int before, int thread, bool begins_row) {
    const Words4 filtered = shared.filtered[thread];
    const Words4 above = shared.made[before][thread];
    const std::uint32_t to_left = begins_row ? 0 : shared.made[before][thread + 1][3];
    const std::uint32_t corner = begins_row ? 0 : shared.corners[thread];
    shared.corners[thread] = above[3];
    const Predictor predict(static_cast<PngFilter>(filtered[0] >> 24));
    Words4 units{};
    PINFEED_UNROLL
    for (int c = 0; c < Channels; ++c) {
      int level = byte_of(to_left, c);
      PINFEED_UNROLL
      for (int i = 0; i < 4; ++i) {
        level = byte_of(filtered[i], c) +
                predict(level, byte_of(above[i], c), byte_of(i == 0 ? corner : above[i - 1], c));
        units[i] |= (level & 255) << 8 * c;
      }
    }
    return units;
  }

  template <int Channels>
  PINFEED_HD static void write_pixels(const Shared& shared, const PngWork& image, Words4* picture,
                                      Place place, const Words4& units) {
    if (place.y < image.area.y) return;
    Words4* out = picture + place_of_quad(image, place.quad, place.y);
    if constexpr (Channels == 3) {
      *out = units;
    } else {
      const int bits = smaller<int>(image.layout.sample_bits, 8);
      const int per_unit = image.layout.pixels_per_unit();
      // The first sample is in the top bits.
      std::uint32_t samples = units[0] << 24 | units[1] << 16 | units[2] << 8 | units[3];
      const int count = smaller(per_unit, image.pixel_quads() - place.quad * per_unit);
      for (int quad = 0; quad < count; ++quad) {
        Words4 pixels;
        PINFEED_UNROLL
        for (int i = 0; i < 4; ++i, samples <<= bits)
          pixels[i] = shared.colours[samples >> (32 - bits)];
        out[quad] = pixels;
      }
    }
  }
};

}  // namespace pinfeed::vision::detail::gpu::png
