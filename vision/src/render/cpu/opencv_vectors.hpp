// OpenCV's operations on vectors. vector_operations.cpp includes this once for each target.

/// The operation's own code, which gains fused products and rounding from the target.
template <class Op>
[[gnu::flatten]] void run_each_pixel(const Op op, const PixelGrid in, const Picture out) {
  for (int y = 0; y < out.size.height; ++y) {
    Pixel* HWY_RESTRICT row = out.at(0, y);
    for (int x = 0; x < out.size.width; ++x) row[x] = op.at(in, x, y);
  }
}

/// Calls `make` for the whole vectors of the first `width` columns. It may leave one to `op`.
template <class Op, class Make>
[[gnu::flatten]] void run_vectors(const Op op, const PixelGrid in, const Picture out, int width,
                                  const Make& make) {
  for (int y = 0; y < out.size.height; ++y) {
    Pixel* row = out.at(0, y);
    for (int x = 0; x < out.size.width; x += kLanes) {
      if (Ints pixels; x + kLanes <= width && make(x, y, pixels)) {
        hn::StoreU(hn::BitCast(kWords, pixels), kWords, row + x);
        continue;
      }
      for (int i = x; i < smaller(x + kLanes, out.size.width); ++i) row[i] = op.at(in, i, y);
    }
  }
}

HWY_INLINE Ints gather_pixels(const Pixel* first, Ints index) {
  return hn::BitCast(kInts, hn::GatherIndex(kWords, first, index));
}

/// The words at `first` and at every second one after it.
HWY_INLINE Ints even_words(const std::int32_t* first) {
  return hn::ConcatEven(kInts, hn::LoadU(kInts, first + kLanes), hn::LoadU(kInts, first));
}
HWY_INLINE Ints odd_words(const std::int32_t* first) {
  return hn::ConcatOdd(kInts, hn::LoadU(kInts, first + kLanes), hn::LoadU(kInts, first));
}

/// Calls `level` with each channel of four vectors of pixels.
template <class Level>
HWY_INLINE Ints mix_square(const std::array<Ints, 4>& square, const Level& level) {
  const Colours a = Colours::of(square[0]);
  const Colours b = Colours::of(square[1]);
  const Colours c = Colours::of(square[2]);
  const Colours d = Colours::of(square[3]);
  return Colours{level(a.red, b.red, c.red, d.red), level(a.green, b.green, c.green, d.green),
                 level(a.blue, b.blue, c.blue, d.blue)}
      .pixels();
}

/// As WarpSource::square. False if a tap lies in a border that is not constant.
HWY_INLINE bool read_square(const opencv::WarpSource& source, const PixelGrid& in, Ints left,
                            Ints top, std::array<Ints, 4>& square) {
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    const Ints x = hn::Add(left, ints(i % 2 - source.origin_x));
    const Ints y = hn::Add(top, ints(i / 2 - source.origin_y));
    const auto inside = hn::And(hn::Gt(hn::Min(x, y), ints(~0U)),
                                hn::And(hn::Lt(x, ints(in.width)), hn::Lt(y, ints(in.height))));
    if (source.border != PaddingMode::constant && !hn::AllTrue(kInts, inside)) return false;
    const Ints index = hn::IfThenElseZero(inside, hn::Add(hn::Mul(y, ints(in.stride)), x));
    square[i] = hn::IfThenElse(inside, gather_pixels(in.pixels, index), ints(source.fill));
  }
  return true;
}

void run_opencv_op(const opencv::LinearResizeOp op, const PixelGrid in, const Picture out) {
  const std::int32_t* columns = in.tables + op.taps;
  run_vectors(op, in, out, out.size.width, [&](int x, int y, Ints& pixels) HWY_ATTR {
    const std::int32_t* row = columns + std::ptrdiff_t{2} * (op.size.width + y);
    const Pixel* top = address_in(in, 0, larger(row[0], 0));
    const Pixel* bottom = address_in(in, 0, smaller(row[0] + 1, in.height - 1));
    const Ints left = even_words(columns + std::ptrdiff_t{2} * x);
    const Ints right = hn::Min(hn::Add(left, ints(1)), ints(in.width - 1));
    const Ints weights = odd_words(columns + std::ptrdiff_t{2} * x);
    const auto line = [&](Ints a, Ints b, int weight) HWY_ATTR {
      const Ints sum =
          hn::Add(hn::Mul(a, hn::And(weights, ints(0xffff))), hn::Mul(b, shift_down<16>(weights)));
      return shift_down<16>(hn::Mul(shift_down<4>(sum), ints(opencv::weight_in(row + 1, weight))));
    };
    pixels =
        mix_square({gather_pixels(top, left), gather_pixels(top, right),
                    gather_pixels(bottom, left), gather_pixels(bottom, right)},
                   [&](Ints a, Ints b, Ints c, Ints d) HWY_ATTR {
                     return shift_down<2>(hn::Add(hn::Add(line(a, b, 0), line(c, d, 1)), ints(2)));
                   });
    return true;
  });
}

void run_opencv_op(const opencv::FixedAffineOp op, const PixelGrid in, const Picture out) {
  const std::int32_t* columns = in.tables + op.terms;
  run_vectors(
      op, in, out, op.source.is_linear ? out.size.width : 0,
      [&](int x, int y, Ints& pixels) HWY_ATTR {
        const std::int32_t* row = columns + std::ptrdiff_t{2} * (op.size.width + y);
        const Ints u = hn::Add(even_words(columns + std::ptrdiff_t{2} * x), ints(row[0] + 16));
        const Ints v = hn::Add(odd_words(columns + std::ptrdiff_t{2} * x), ints(row[1] + 16));
        std::array<Ints, 4> square;
        if (!read_square(op.source, in, hn::ShiftRight<10>(u), hn::ShiftRight<10>(v), square))
          return false;
        const auto between = [](Ints a, Ints b, Ints at) HWY_ATTR {
          return hn::Add(hn::ShiftLeft<5>(a),
                         hn::Mul(hn::Sub(b, a), hn::And(shift_down<5>(at), ints(31))));
        };
        pixels = mix_square(square, [&](Ints a, Ints b, Ints c, Ints d) HWY_ATTR {
          return shift_down<10>(hn::Add(between(between(a, b, u), between(c, d, u), v), ints(512)));
        });
        return true;
      });
}

void run_opencv_op(const opencv::FloatWarpOp op, const PixelGrid in, const Picture out) {
  run_vectors(
      op, in, out, op.source.is_linear ? op.tail : 0, [&](int x, int y, Ints& pixels) HWY_ATTR {
        const auto row = [&](int first) HWY_ATTR {
          return hn::MulAdd(floats(op.m[first]), to_floats(hn::Iota(kInts, x)),
                            floats(op.m[first + 1] * static_cast<float>(y) + op.m[first + 2]));
        };
        const Floats u = hn::Div(row(0), row(6));
        const Floats v = hn::Div(row(3), row(6));
        std::array<Ints, 4> square;
        if (!read_square(op.source, in, truncated(hn::Floor(u)), truncated(hn::Floor(v)), square))
          return false;
        const auto between = [](Floats a, Floats b, Floats at) HWY_ATTR {
          return hn::MulAdd(hn::Sub(at, hn::Floor(at)), hn::Sub(b, a), a);
        };
        pixels = mix_square(square, [&](Ints a, Ints b, Ints c, Ints d) HWY_ATTR {
          return hn::NearestInt(between(between(to_floats(a), to_floats(b), u),
                                        between(to_floats(c), to_floats(d), u), v));
        });
        return true;
      });
}

void run_opencv_op(const opencv::FromHsvOp op, const PixelGrid in, const Picture out) {
  run_vectors(op, in, out, op.tail, [&](int x, int y, Ints& pixels) HWY_ATTR {
    const Colours hsv = Colours::of(load_pixels(address_in(in, x, y)));
    const Floats hue = hn::Mul(to_floats(hsv.red), floats(6.F / 180));
    const Floats saturation = hn::Mul(to_floats(hsv.green), floats(1.F / 255));
    const Floats value = hn::Mul(to_floats(hsv.blue), floats(1.F / 255));
    const Floats part = hn::Sub(hue, hn::Floor(hue));
    const auto falls = hn::TestBit(truncated(hue), ints(1));
    const auto level = [&](Floats lost) HWY_ATTR {
      return truncated(
          hn::Mul(hn::Mul(value, hn::NegMulAdd(saturation, lost, floats(1))), floats(255)));
    };
    const Ints high = level(floats(0));
    const Ints low = level(floats(1));
    const Ints middle =
        level(hn::IfThenElse(hn::RebindMask(kFloats, falls), part, hn::Sub(floats(1), part)));
    const Ints second = hn::IfThenElse(falls, low, middle);
    const Ints third = hn::IfThenElse(falls, middle, low);
    // Hues of 180 and more go round again.
    const Ints leader = shift_down<1>(hn::Add(truncated(hue), ints(1)));
    const auto is_green = hn::Or(hn::Eq(leader, ints(1)), hn::Eq(leader, ints(4)));
    const auto is_blue = hn::Eq(leader, ints(2));
    const auto choose = [&](Ints if_red, Ints if_green, Ints if_blue) HWY_ATTR {
      return hn::IfThenElse(is_green, if_green, hn::IfThenElse(is_blue, if_blue, if_red));
    };
    Colours rgb{choose(high, third, second), choose(second, high, third),
                choose(third, second, high)};
    if (op.red != 0) std::swap(rgb.red, rgb.blue);
    pixels = rgb.pixels();
    return true;
  });
}

/// Down each column first, which gives the same sums. All four bytes of a pixel are weighed.
void run_opencv_op(const opencv::BlurOp op, const PixelGrid in, const Picture out) {
  const std::size_t row_bytes = sizeof(Pixel) * in.width;
  const std::int32_t* across = in.tables + op.weights;
  std::vector<std::uint16_t> columns(sizeof(Pixel) * (in.width + op.taps.width));
  std::vector<std::uint32_t> sums(row_bytes);
  const auto column = [&](int x) {
    return columns.data() + sizeof(Pixel) * (x + op.taps.width / 2);
  };
  const auto add = [row_bytes]<class Sum>(Sum* HWY_RESTRICT to, const auto* HWY_RESTRICT from,
                                          std::int32_t weight) HWY_ATTR {
    const auto times = static_cast<std::uint16_t>(weight);
    for (std::size_t i = 0; i < row_bytes; ++i) to[i] = static_cast<Sum>(to[i] + from[i] * times);
  };
  // A sum has 24 bits, so this is the exact quotient.
  const double reciprocal = 1.0 / op.divisor;
  const double offset = (op.bias + 0.5) * reciprocal;
  for (int y = 0; y < in.height; ++y) {
    std::ranges::fill(columns, 0);
    std::ranges::fill(sums, 0);
    for (int tap = 0; tap < op.taps.height; ++tap) {
      const Pixel* row =
          address_in(in, 0, fold_into(y - op.taps.height / 2 + tap, in.height, op.border));
      add(column(0), reinterpret_cast<const std::uint8_t*>(row), across[op.taps.width + tap]);
    }
    for (int far = 1; far <= op.taps.width / 2; ++far) {
      for (const int x : {-far, in.width - 1 + far})
        std::copy_n(column(fold_into(x, in.width, op.border)), sizeof(Pixel), column(x));
    }
    for (int tap = 0; tap < op.taps.width; ++tap)
      add(sums.data(), column(tap - op.taps.width / 2), across[tap]);
    std::ranges::transform(sums, reinterpret_cast<std::uint8_t*>(out.at(0, y)),
                           [=](std::uint32_t sum) {
                             return static_cast<std::uint8_t>(
                                 static_cast<int>(static_cast<int>(sum) * reciprocal + offset));
                           });
  }
}

/// All four bytes of a pixel are counted at once.
void run_opencv_op(const opencv::MedianOp op, const PixelGrid in, const Picture out) {
  const hn::ScalableTag<std::uint8_t> bytes;
  const auto half = hn::Set(bytes, static_cast<std::uint8_t>(op.taps * op.taps / 2 + 1));
  run_vectors(op, in, out, out.size.width, [&](int x, int y, Ints& pixels) HWY_ATTR {
    auto found = hn::Zero(bytes);
    for (std::uint8_t bit = 128; bit > 0; bit /= 2) {
      const auto tried = hn::Or(found, hn::Set(bytes, bit));
      auto reaching = hn::Zero(bytes);
      for (int j = 0; j < op.taps; ++j) {
        for (int i = 0; i < op.taps; ++i) {
          const auto tap = hn::BitCast(bytes, load_pixels(address_in(in, x + i, y + j)));
          reaching = hn::Sub(reaching, hn::VecFromMask(bytes, hn::Eq(hn::Max(tap, tried), tap)));
        }
      }
      found = hn::IfThenElse(hn::Eq(hn::Max(reaching, half), reaching), tried, found);
    }
    pixels = hn::BitCast(kInts, found);
    return true;
  });
}

struct RealColours {
  Floats red;
  Floats green;
  Floats blue;

  HWY_INLINE static RealColours zero() { return {floats(0), floats(0), floats(0)}; }
  HWY_INLINE static RealColours of(const Pixel* from) {
    const Colours levels = Colours::of(load_pixels(from));
    return {to_floats(levels.red), to_floats(levels.green), to_floats(levels.blue)};
  }
  HWY_INLINE static RealColours of(const float* stored) {
    return {hn::LoadU(kFloats, stored), hn::LoadU(kFloats, stored + kLanes),
            hn::LoadU(kFloats, stored + kLanes + kLanes)};
  }
  HWY_INLINE void store(float* to) const {
    hn::StoreU(red, kFloats, to);
    hn::StoreU(green, kFloats, to + kLanes);
    hn::StoreU(blue, kFloats, to + kLanes + kLanes);
  }
  HWY_INLINE RealColours plus(const RealColours& other) const {
    return {hn::Add(red, other.red), hn::Add(green, other.green), hn::Add(blue, other.blue)};
  }
  HWY_INLINE void add_weighed(const RealColours& other, std::int32_t weight_bits) {
    const Floats weight = hn::BitCast(kFloats, ints(weight_bits));
    red = hn::MulAdd(other.red, weight, red);
    green = hn::MulAdd(other.green, weight, green);
    blue = hn::MulAdd(other.blue, weight, blue);
  }
  HWY_INLINE Ints pixels() const {
    const auto level = [](Floats value) HWY_ATTR {
      return hn::NearestInt(hn::Min(hn::Max(value, floats(0)), floats(255)));
    };
    return Colours{level(red), level(green), level(blue)}.pixels();
  }
};

void run_opencv_op(const opencv::FilterOp op, const PixelGrid in, const Picture out) {
  run_vectors(op, in, out, op.tail.first_pixel(), [&](int x, int y, Ints& pixels) HWY_ATTR {
    RealColours sums = RealColours::zero();
    const std::int32_t* weight = in.tables + op.weights;
    for (int j = 0; j < op.taps.height; ++j) {
      for (int i = 0; i < op.taps.width; ++i, ++weight) {
        if (*weight != 0) sums.add_weighed(RealColours::of(address_in(in, x + i, y + j)), *weight);
      }
    }
    pixels = sums.pixels();
    return true;
  });
}

/// In strips of one vector's width, whose rows are each weighed once.
[[gnu::flatten]] void run_opencv_op(const opencv::SeparableFilterOp op, const PixelGrid in,
                                    const Picture out) {
  const std::int32_t* across = in.tables + op.weights;
  const int first = op.is_symmetric ? op.taps.height / 2 : 0;
  const int strips_end = op.tail_across.first_pixel() / kLanes * kLanes;
  std::vector<std::array<float, std::size_t{3} * kLanes>> strip(in.height);
  for (int x = 0; x < strips_end; x += kLanes) {
    for (int y = 0; y < in.height; ++y) {
      RealColours sums = RealColours::zero();
      for (int i = 0; i < op.taps.width; ++i)
        sums.add_weighed(RealColours::of(address_in(in, x + i, y)), across[i]);
      sums.store(strip[y].data());
    }
    for (int y = 0; y < out.size.height; ++y) {
      RealColours sums = RealColours::zero();
      for (int j = first; j < op.taps.height; ++j) {
        RealColours row = RealColours::of(strip[y + j].data());
        if (op.is_symmetric && j > first)
          row = row.plus(RealColours::of(strip[y + 2 * first - j].data()));
        sums.add_weighed(row, across[op.taps.width + j]);
      }
      hn::StoreU(hn::BitCast(kWords, sums.pixels()), kWords, out.at(x, y));
    }
  }
  std::vector<opencv::FloatSums> column(in.height);
  for (int x = strips_end; x < out.size.width; ++x) {
    for (int y = 0; y < in.height; ++y) column[y] = op.across(in, x, y);
    for (int y = 0; y < out.size.height; ++y)
      *out.at(x, y) = op.down(in, x, [&](int j) { return column[y + j]; });
  }
}

template <class Op, class... Ops>
constexpr bool kIsOneOf = (std::is_same_v<Op, Ops> || ...);

bool run_opencv(const Operation& operation, const PixelGrid& in, const Picture& out) {
  // A lane must hold the index of any pixel.
  if (!HWY_NATIVE_FMA || pixel_count({in.height, in.stride}) > INT32_MAX) return false;
  return std::visit(
      [&]<class Op>(const Op& op) HWY_ATTR {
        if constexpr (requires { run_opencv_op(op, in, out); }) {
          run_opencv_op(op, in, out);
        } else if constexpr (kIsOneOf<Op, opencv::CubicResizeOp, opencv::AreaResizeOp,
                                      opencv::BlockMeanOp, opencv::FixedPerspectiveOp,
                                      opencv::ToHsvOp, opencv::AddWeightedOp, opencv::ToLabOp,
                                      opencv::FromLabOp, opencv::TileTableOp, opencv::TileMixOp>) {
          run_each_pixel(op, in, out);
        } else {
          return false;
        }
        return true;
      },
      operation);
}
