#include "program/ops/opencv/resize.hpp"

#include <bit>
#include <cfloat>
#include <vector>

namespace pinfeed::vision::detail::opencv {
namespace {

std::int32_t weight_pair(float first, float second) {
  const auto fixed = [](float weight) {
    return static_cast<std::uint16_t>(std::lrint(weight * 2048));
  };
  return static_cast<std::int32_t>(fixed(first) | std::uint32_t{fixed(second)} << 16);
}

int floor_of(double value) {
  const auto whole = static_cast<int>(value);
  return whole - (value < whole ? 1 : 0);
}

struct Between {
  int before;
  float fraction;
};

Between centre_of(int output, double step) {
  const auto centre = static_cast<float>((output + 0.5) * step - 0.5);
  const int before = floor_of(centre);
  return {before, centre - static_cast<float>(before)};
}

}  // namespace

Resize::Resize(Size from, Size to, Filter filter, int channels, double fx, double fy)
    : filter_(from == to ? Filter::nearest : filter), channels_(channels) {
  const auto axis = [&](int in, int out, double factor, bool is_horizontal) {
    if (factor == 0 || from == to) factor = static_cast<double>(out) / in;
    return Axis{in, out, factor, 1 / factor, is_horizontal};
  };
  across_ = axis(from.width, to.width, fx, true);
  down_ = axis(from.height, to.height, fy, false);
  method_ = choose_method();
}

Resize::Method Resize::choose_method() const {
  const auto is_near = [](double a, double b) { return std::fabs(a - b) < DBL_EPSILON; };
  const double x = across_.step;
  const double y = down_.step;
  if (filter_ == Filter::cubic) return Method::cubic;
  if (filter_ == Filter::linear)
    return is_near(x, 2) && is_near(y, 2) ? Method::blocks : Method::linear;
  if (filter_ != Filter::area) return Method::listed;
  if (x < 1 || y < 1) return Method::linear;
  return is_near(x, std::rint(x)) && is_near(y, std::rint(y)) ? Method::blocks : Method::area;
}

Resize::Taps Resize::taps(const Axis& axis, int output) const {
  if (method_ == Method::linear) return linear_taps(axis, output);
  if (method_ == Method::cubic) return cubic_taps(axis, output);
  if (method_ == Method::area) return area_taps(axis, output);
  if (method_ == Method::listed) return {smaller(nearest_tap(axis, output), axis.from - 1), 1};
  return {output * nearest_int(axis.step), nearest_int(axis.step)};
}

int Resize::nearest_tap(const Axis& axis, int output) const {
  if (filter_ == Filter::nearest) return floor_of(output * axis.step);
  const std::int64_t step = (std::int64_t{65536} * axis.from + axis.to / 2) / axis.to;
  return static_cast<int>((step * output + step / 2 - axis.from % 2) >> 16);
}

Resize::Taps Resize::linear_taps(const Axis& axis, int output) const {
  Between at = centre_of(output, axis.step);
  if (filter_ == Filter::area) {
    at.before = floor_of(output * axis.step);
    const float past = larger(static_cast<float>(output + 1 - (at.before + 1) * axis.factor), 0.F);
    at.fraction = past - std::floor(past);
  }
  if (axis.is_horizontal && (at.before < 0 || at.before >= axis.from - 1)) {
    at = {clamp_to(at.before, 0, axis.from - 1), 0};
  }
  return {smaller(at.before, axis.from - 1), 2, {weight_pair(1 - at.fraction, at.fraction)}};
}

Resize::Taps Resize::cubic_taps(const Axis& axis, int output) {
  const auto [before, t] = centre_of(output, axis.step);
  const auto near = [](float x) { return (1.25F * x - 2.25F) * x * x + 1; };
  const float x = t + 1;
  const float first = ((3.75F - 0.75F * x) * x - 6) * x + 3;
  const float last = 1 - first - near(t) - near(1 - t);
  return {before - 1, 4, {weight_pair(first, near(t)), weight_pair(near(1 - t), last)}};
}

Resize::Taps Resize::area_taps(const Axis& axis, int output) {
  const double start = output * axis.step;
  const double end = start + axis.step;
  const double width = smaller(axis.step, axis.from - start);
  const int after = smaller(floor_of(end), axis.from - 1);
  const int inner = smaller(-floor_of(-start), after);
  const int first = inner - start > 1e-3 ? inner - 1 : inner;
  const int last = end - after > 1e-3 ? after : after - 1;
  const auto weight = [&](int tap) {
    const double part = tap < inner   ? inner - start
                        : tap < after ? 1
                                      : std::min({end - after, 1.0, width});
    return std::bit_cast<std::int32_t>(static_cast<float>(part / width));
  };
  return {first, last + 1 - first, {last + 1 - first, weight(first), weight(inner), weight(last)}};
}

Rect Resize::reach(Rect window) const {
  const auto along = [this](const Axis& axis, int first, int count) {
    const Taps last = taps(axis, first + count - 1);
    const int start = clamp_to(taps(axis, first).first, 0, axis.from - 1);
    return std::pair(start, clamp_to(last.first + last.count, start + 1, axis.from) - start);
  };
  const auto [x, width] = along(across_, window.x, window.width);
  const auto [y, height] = along(down_, window.y, window.height);
  return {x, y, width, height};
}

int Resize::list_taps(ProgramBuilder& builder, Rect window, int words) const {
  std::vector<std::int32_t> list;
  list.reserve(static_cast<std::size_t>(words) * (window.width + window.height));
  const auto along = [&](const Axis& axis, int first, int count, int origin) {
    for (int output = first; output < first + count; ++output) {
      const Taps found = taps(axis, output);
      list.push_back(found.first - origin);
      for (int i = 1; i < words; ++i) list.push_back(found.words[i - 1]);
    }
  };
  const Rect read = reach(window);
  along(across_, window.x, window.width, read.x);
  along(down_, window.y, window.height, read.y);
  return builder.add_table(list);
}

void Resize::add_to(ProgramBuilder& builder, Rect window) const {
  const Size size = size_of_rect(window);
  switch (method_) {
    case Method::listed:
      return builder.add(ListedWarpOp{size, list_taps(builder, window, 1), 0});
    case Method::linear:
      return builder.add(LinearResizeOp{size, list_taps(builder, window, LinearResizeOp::kWords)});
    case Method::area:
      return builder.add(AreaResizeOp{size, list_taps(builder, window, AreaResizeOp::kWords)});
    case Method::blocks:
      return builder.add(BlockMeanOp{size, {nearest_int(down_.step), nearest_int(across_.step)}});
    case Method::cubic:
      const Tail tail{across_.to * channels_ / 8 * 8 - window.x * channels_, channels_};
      return builder.add(
          CubicResizeOp{size, list_taps(builder, window, CubicResizeOp::kWords), tail});
  }
}

}  // namespace pinfeed::vision::detail::opencv
