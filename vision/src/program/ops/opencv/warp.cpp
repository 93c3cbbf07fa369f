#include "program/ops/opencv/warp.hpp"

#include <bit>
#include <vector>

namespace pinfeed::vision::detail::opencv {
namespace {

using Matrix = std::array<double, 9>;

/// With room for the rounding below 32767.
constexpr int kMostCoordinate = 32000;
/// Between the denominators at two corners. It keeps a float's error under a pixel.
constexpr double kMostForeshortening = 32;

// Both inverses round as OpenCV's do. A singular matrix gives values that are not finite.

Matrix affine_inverse(const Matrix& m) {
  const double r = 1 / (m[0] * m[4] - m[1] * m[3]);
  const double a = m[4] * r;
  const double b = -m[1] * r;
  const double d = -m[3] * r;
  const double e = m[0] * r;
  return {a, b, -a * m[2] - b * m[5], d, e, -d * m[2] - e * m[5], 0, 0, 1};
}

Matrix perspective_inverse(const Matrix& m) {
  const auto cofactor = [&](int row, int column) {
    const auto at = [&](int down, int right) {
      return m[(row + down) % 3 * 3 + (column + right) % 3];
    };
    return at(1, 1) * at(2, 2) - at(1, 2) * at(2, 1);
  };
  const double r = 1 / (m[0] * cofactor(0, 0) + m[1] * cofactor(0, 1) + m[2] * cofactor(0, 2));
  Matrix inverse;
  for (int i = 0; i < 9; ++i) inverse[i] = cofactor(i % 3, i / 3) * r;
  return inverse;
}

}  // namespace

std::optional<Warp> Warp::make(Size from, Size to, std::span<const double> matrix,
                               const Options& options) {
  if (matrix.size() != 6 && matrix.size() != 9) return std::nullopt;
  if (std::max({from.width, from.height, to.width, to.height}) > kMostCoordinate)
    return std::nullopt;
  Warp warp;
  warp.m_[8] = 1;
  std::ranges::copy(matrix, warp.m_.begin());
  warp.is_affine_ = matrix.size() == 6;
  if (!options.is_inverse)
    warp.m_ = (warp.is_affine_ ? affine_inverse : perspective_inverse)(warp.m_);
  warp.size_ = to;
  warp.options_ = options;
  return warp.find_reach(from) ? std::optional(warp) : std::nullopt;
}

bool Warp::find_reach(Size from) {
  // Floats hold it, and no product with it overflows.
  if (!(std::fabs(m_[8]) > 1e-12 && std::fabs(m_[8]) < 1e12)) return false;
  Rect read;
  for (const int x : {0, size_.width}) {
    for (const int y : {0, size_.height}) {
      const double w = m_[6] * x + m_[7] * y + m_[8];
      const double u = (m_[0] * x + m_[1] * y + m_[2]) / w;
      const double v = (m_[3] * x + m_[4] * y + m_[5]) / w;
      const double depth = std::fabs(std::log(w / m_[8]));
      if (!(std::fabs(u) < kMostCoordinate && std::fabs(v) < kMostCoordinate &&
            2 * depth < std::log(kMostForeshortening)))
        return false;
      read = bounds_of(read, {nearest_int(u) - 3, nearest_int(v) - 3, 7, 7});
    }
  }
  reach_ = overlap_of(read, whole_rect(from));
  if (options_.border != PaddingMode::constant && size_of_rect(reach_) != size_of_rect(read)) {
    reach_ = whole_rect(from);
  }
  if (is_empty_rect(reach_)) reach_ = {0, 0, 1, 1};
  return true;
}

void Warp::add_to(ProgramBuilder& builder) const {
  const WarpSource source{static_cast<std::int16_t>(reach_.x), static_cast<std::int16_t>(reach_.y),
                          options_.fill, options_.border, options_.is_linear};
  if (options_.lanes > 0) {
    FloatWarpOp op{size_, {}, size_.width - size_.width % options_.lanes, source};
    std::ranges::transform(m_, op.m.begin(),
                           [](double value) { return static_cast<float>(value); });
    return builder.add(op);
  }
  if (!is_affine_) {
    const auto words = std::bit_cast<std::array<std::int32_t, 18>>(m_);
    return builder.add(FixedPerspectiveOp{size_, builder.add_table(words), source});
  }
  std::vector<std::int32_t> terms;
  terms.reserve(std::size_t{2} * (size_.width + size_.height));
  const auto add = [&](double u, double v) {
    for (const double term : {u, v})
      terms.push_back(static_cast<std::int32_t>(std::lrint(term * 1024)));
  };
  for (int x = 0; x < size_.width; ++x) add(m_[0] * x, m_[3] * x);
  for (int y = 0; y < size_.height; ++y) add(m_[1] * y + m_[2], m_[4] * y + m_[5]);
  builder.add(FixedAffineOp{size_, builder.add_table(terms), source});
}

}  // namespace pinfeed::vision::detail::opencv
