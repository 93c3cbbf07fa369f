#include "render/cpu/float_loops.hpp"

#include <vector>

namespace pinfeed::vision::detail {
namespace {

void add_scaled(std::span<float> sums, const float* __restrict values, float weight) {
  for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += weight * values[i];
}

}  // namespace

void filter_floats(const ConvolveOp& op, const PixelGrid& in, const Picture& out) {
  const int columns = 2 * op.radius_x + 1;
  const int rows = 2 * op.radius_y + 1;
  const auto weight = [&](int number) { return load<float>(in.tables + op.weights + number); };
  const std::size_t length = std::size_t{3} * in.width;
  std::vector<float> padded(length + std::size_t{6} * op.radius_x);
  std::vector<float> ring(length * rows);
  std::vector<float> sums(length);
  const auto line = [&](int row) { return std::span(ring).subspan(length * (row % rows), length); };

  for (int row = 0; row < in.height + rows - 1; ++row) {
    const int from_y = fold_into(row - op.radius_y, in.height, PaddingMode::reflect);
    float* level = padded.data();
    for (int x = -op.radius_x; x < in.width + op.radius_x; ++x) {
      const Pixel pixel = in.at(fold_into(x, in.width, PaddingMode::reflect), from_y);
      for (int c = 0; c < 3; ++c) *level++ = float_channel(pixel, c);
    }
    std::ranges::fill(line(row), 0.0F);
    for (int tap = 0; tap < columns; ++tap)
      add_scaled(line(row), &padded[std::size_t{3} * tap], weight(tap));

    const int y = row - (rows - 1);
    if (y < 0) continue;
    std::ranges::fill(sums, 0.0F);
    for (int tap = 0; tap < rows; ++tap)
      add_scaled(sums, line(y + tap).data(), weight(columns + tap));
    Pixel* to = out.at(0, y);
    for (std::size_t at = 0; at < length; at += 3)
      *to++ = make_pixel([&](int c) { return to_byte(rintf(sums[at + c])); });
  }
}

}  // namespace pinfeed::vision::detail
