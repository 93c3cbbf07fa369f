// Operations on float planes, on vectors. vector_operations.cpp includes this once for each target.

HWY_INLINE Floats load_floats(const Pixel* from) {
  return hn::BitCast(kFloats, hn::ShiftLeft<8>(load_pixels(from)));
}

HWY_INLINE Ints pack_floats(Floats values) {
  const Ints rounded = shift_down<8>(hn::Add(hn::BitCast(kInts, values), ints(0x80)));
  return hn::IfThenElse(hn::RebindMask(kInts, hn::Eq(values, values)), rounded, ints(kPackedNan));
}

// As smaller() and larger(), also for a NaN.
HWY_INLINE Floats lower(Floats a, Floats b) { return hn::IfThenElse(hn::Lt(b, a), b, a); }
HWY_INLINE Floats higher(Floats a, Floats b) { return hn::IfThenElse(hn::Lt(a, b), b, a); }

HWY_INLINE Ints pixels_at(const FloatMapOp& op, const PixelGrid& in, int x, int y) {
  using enum FloatMapOp::Kind;
  const Floats v = load_floats(address_in(in, x, y));
  const Floats a = floats(op.a);
  if (op.kind == linear) return pack_floats(hn::Add(hn::Mul(a, v), floats(op.b)));
  if (op.kind == clamp) return pack_floats(lower(higher(v, a), floats(op.b)));
  if (op.kind == solarize)
    return pack_floats(hn::IfThenElse(hn::Ge(v, a), hn::Sub(floats(1), v), v));
  if (op.kind == round) return pack_floats(hn::Round(v));
  const Floats fitting = hn::IfThenElseZero(hn::Lt(hn::Abs(v), floats(0x1p30F)), v);
  const Ints grey = hn::And(truncated(fitting), ints(255));
  return Colours{grey, grey, grey}.pixels();
}

HWY_INLINE Ints pixels_at(const FloatSumOp& op, const PixelGrid& in, int x, int y) {
  const PixelGrid other = in.other();
  const Floats values = other.width == 1 ? floats(unpack_float(other.nearest(0, y)))
                                         : load_floats(address_in(other, x, y));
  return pack_floats(hn::Add(hn::Mul(floats(op.a), load_floats(address_in(in, x, y))),
                             hn::Mul(floats(op.b), values)));
}

/// As TurnedHue.
HWY_INLINE Ints pixels_at(const FloatHueOp& op, const PixelGrid& in, int x, int y) {
  const Floats red = load_floats(address_in(in, x, y));
  const Floats green = load_floats(address_in(in, x, y + op.size.height));
  const Floats blue = load_floats(address_in(in.other(), x, y));
  const Floats most = higher(red, higher(green, blue));
  const Floats range = hn::Sub(most, lower(red, lower(green, blue)));
  const auto by_leader = [&](Floats if_red, Floats if_green, Floats if_blue) HWY_ATTR {
    return hn::IfThenElse(hn::Eq(red, most), if_red,
                          hn::IfThenElse(hn::Eq(green, most), if_green, if_blue));
  };
  const Floats pull = by_leader(hn::Sub(green, blue), hn::Sub(blue, red), hn::Sub(red, green));
  Floats place = hn::Add(by_leader(floats(6), floats(8), floats(10)),
                         hn::IfThenElseZero(hn::Gt(range, floats(0)), hn::Div(pull, range)));
  place =
      hn::Add(hn::Add(place, floats(6 * op.turns)), floats(static_cast<float>(5 - 2 * op.channel)));
  place = hn::Sub(place, hn::Mul(floats(6), hn::Floor(hn::Mul(place, floats(1.0F / 6)))));
  const Floats drop = lower(lower(place, hn::Sub(floats(4), place)), floats(1));
  const Floats dropped = lower(higher(hn::Sub(most, hn::Mul(range, drop)), floats(0)), floats(1));
  return pack_floats(hn::IfThenElse(hn::Gt(drop, floats(0)), dropped, most));
}

/// For a filter whose weights are the same along a row: a vertical one, or a listed one.
void filter_rows(const FloatFilterOp op, const PixelGrid in, const Picture out) {
  const int margin = op.vertical ? 0 : op.radius;
  std::vector<std::pair<const Pixel*, float>> taps;
  for (int y = 0; y < out.size.height; ++y) {
    taps.clear();
    float total = 0;
    op.each_tap(in, op.vertical ? y : margin, [&](int source, float weight) {
      taps.emplace_back(op.vertical ? address_in(in, 0, source) : address_in(in, source, y),
                        weight);
      total += weight;
    });
    const Floats divisor = floats(op.divisor(total));
    Pixel* row = out.at(0, y);
    int x = 0;
    for (; x < margin; ++x) row[x] = op.at(in, x, y);
    for (; x + kLanes + margin <= out.size.width; x += kLanes) {
      Floats sum = floats(0);
      for (const auto& [first, weight] : taps)
        sum = hn::Add(sum, hn::Mul(floats(weight), load_floats(first + x - margin)));
      hn::StoreU(hn::BitCast(kWords, pack_floats(hn::Div(sum, divisor))), kWords, row + x);
    }
    for (; x < out.size.width; ++x) row[x] = op.at(in, x, y);
  }
}

/// For a horizontal filter whose weights differ from column to column.
void filter_columns(const FloatFilterOp op, const PixelGrid in, const Picture out) {
  struct Tap {
    /// -1 in a lane that has fewer taps.
    std::array<std::int32_t, kLanes> sources;
    std::array<float, kLanes> weights;
  };
  std::vector<Tap> taps;
  for (int x = 0; x < out.size.width; x += kLanes) {
    const int count = smaller(kLanes, out.size.width - x);
    std::array<float, kLanes> totals{};
    taps.clear();
    for (int lane = 0; lane < count; ++lane) {
      std::size_t number = 0;
      op.each_tap(in, x + lane, [&](int source, float weight) {
        if (number == taps.size()) taps.emplace_back().sources.fill(-1);
        taps[number].sources[lane] = source;
        taps[number++].weights[lane] = weight;
        totals[lane] += weight;
      });
      totals[lane] = op.divisor(totals[lane]);
    }
    for (int y = 0; y < out.size.height; ++y) {
      Floats sum = floats(0);
      for (const Tap& tap : taps) {
        const Ints sources = hn::LoadU(kInts, tap.sources.data());
        const auto bits = hn::GatherIndex(kWords, address_in(in, 0, y), hn::Max(sources, ints(0)));
        const Floats part = hn::Mul(hn::LoadU(kFloats, tap.weights.data()),
                                    hn::BitCast(kFloats, hn::ShiftLeft<8>(bits)));
        sum = hn::IfThenElse(hn::RebindMask(kFloats, hn::Lt(sources, ints(0))), sum,
                             hn::Add(sum, part));
      }
      const auto pixels =
          hn::BitCast(kWords, pack_floats(hn::Div(sum, hn::LoadU(kFloats, totals.data()))));
      if (count == kLanes) {
        hn::StoreU(pixels, kWords, out.at(x, y));
      } else {
        std::array<Pixel, kLanes> rest;
        hn::StoreU(pixels, kWords, rest.data());
        std::copy_n(rest.data(), count, out.at(x, y));
      }
    }
  }
}
