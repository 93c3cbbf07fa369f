#include "program/ops/opencv/blur.hpp"

#include <bit>
#include <numeric>

namespace pinfeed::vision::detail::opencv {
namespace {

bool can_blur(Size taps, PaddingMode border) {
  return std::min(taps.width, taps.height) >= 1 &&
         std::max(taps.width, taps.height) <= Blur::kMostTaps && border != PaddingMode::constant;
}

/// The 256ths of the taps before the centre.
std::vector<std::int32_t> outer_weights(int taps, double sigma) {
  if (sigma <= 0 && taps <= 9) {
    const std::array<std::vector<std::int32_t>, 5> usual{
        {{}, {64}, {16, 64}, {8, 28, 56}, {4, 13, 30, 51}}};
    return usual[taps / 2];
  }
  if (sigma <= 0) sigma = std::fma(taps, 0.15, 0.35);
  std::vector<double> bell;
  for (int at = -(taps / 2); at < 0; ++at)
    bell.push_back(std::exp(at * at * (-0.5 / (sigma * sigma))));
  const double scale = 1 / (2 * std::accumulate(bell.begin(), bell.end(), 0.0) + 1);
  std::vector<std::int32_t> weights;
  double carried = 0;
  for (const double height : bell) {
    const double wanted = height * scale * 256 + carried;
    carried = wanted - weights.emplace_back(nearest_int(wanted));
  }
  return weights;
}

void add_gaussian_weights(int taps, double sigma, std::vector<std::int32_t>& weights) {
  const std::vector<std::int32_t> outer = outer_weights(taps, sigma);
  weights.insert(weights.end(), outer.begin(), outer.end());
  weights.push_back(256 - 2 * std::accumulate(outer.begin(), outer.end(), 0));
  weights.insert(weights.end(), outer.rbegin(), outer.rend());
}

}  // namespace

std::optional<Blur> Blur::box(Size taps, PaddingMode border) {
  if (!can_blur(taps, border)) return std::nullopt;
  const auto count = static_cast<std::uint32_t>(pixel_count(taps));
  // For these, OpenCV's vector and scalar loops disagree.
  if (count == 2 || (count > 256 && count % 2 == 0)) return std::nullopt;
  const std::uint32_t bias = count / 2 + (count > 1 && std::has_single_bit(count) ? 1 : 0);
  return Blur({taps, 0, bias, count, border},
              std::vector<std::int32_t>(taps.width + taps.height, 1));
}

std::optional<Blur> Blur::gaussian(Size taps, double sigma_x, double sigma_y, PaddingMode border) {
  if (!(std::fabs(sigma_x) < 1e6 && std::fabs(sigma_y) < 1e6)) return std::nullopt;
  if (sigma_y <= 0) sigma_y = sigma_x;
  if (taps.width <= 0 && sigma_x > 0) taps.width = nearest_int(sigma_x * 6 + 1) | 1;
  if (taps.height <= 0 && sigma_y > 0) taps.height = nearest_int(sigma_y * 6 + 1) | 1;
  if (!can_blur(taps, border) || taps.width % 2 == 0 || taps.height % 2 == 0) return std::nullopt;
  std::vector<std::int32_t> weights;
  add_gaussian_weights(taps.width, sigma_x, weights);
  add_gaussian_weights(taps.height, sigma_y, weights);
  if (std::ranges::min(weights) < 0) return std::nullopt;
  return Blur({taps, 0, 1 << 15, 1 << 16, border}, std::move(weights));
}

void Blur::add_to(ProgramBuilder& builder) const {
  BlurOp op = op_;
  op.weights = builder.add_table(weights_);
  builder.add(op);
}

}  // namespace pinfeed::vision::detail::opencv
