// Trains softmax regression on MNIST's IDX files, and tests it on digits that it has not seen.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <span>

#include <pinfeed/pinfeed.hpp>

namespace pf = pinfeed;

namespace {

constexpr std::size_t kPixels = std::size_t{28} * 28;
constexpr std::size_t kDigits = 10;
constexpr float kLearningRate = 0.01F;

using Pixels = std::span<const std::uint8_t>;
using Chances = std::array<float, kDigits>;

class DigitModel {
 public:
  Chances predict(Pixels image) const {
    Chances chances = biases_;
    for (std::size_t i = 0; i < kPixels; ++i) {
      for (std::size_t d = 0; d < kDigits; ++d) chances[d] += weights_[i][d] * ink(image[i]);
    }
    const float largest = std::ranges::max(chances);
    float total = 0;
    for (float& chance : chances) total += chance = std::exp(chance - largest);
    for (float& chance : chances) chance /= total;
    return chances;
  }

  void learn(Pixels image, std::int64_t label) {
    Chances errors = predict(image);
    errors.at(label) -= 1;
    for (std::size_t d = 0; d < kDigits; ++d) {
      const float step = kLearningRate * errors[d];
      biases_[d] -= step;
      for (std::size_t i = 0; i < kPixels; ++i) weights_[i][d] -= step * ink(image[i]);
    }
  }

 private:
  static float ink(std::uint8_t pixel) { return static_cast<float>(pixel) / 255; }

  std::array<Chances, kPixels> weights_{};
  Chances biases_{};
};

template <class Visit>
void for_each_digit(pf::Epoch epoch, Visit visit) {
  for (const pf::Batch& batch : epoch) {
    const Pixels images = batch["image"].host<std::uint8_t>();
    const auto labels = batch["label"].host<std::int64_t>();
    for (std::size_t row = 0; row < batch.size(); ++row) {
      visit(images.subspan(row * kPixels, kPixels), labels[row]);
    }
  }
}

void train(const pf::AnyDataset& digits) {
  if (digits.schema().front().shape != pf::Shape{28, 28}) {
    throw pf::Error("these images are not 28 by 28 pixels.");
  }
  const auto parts = pf::random_split(digits, {0.8, 0.2});
  pf::DataLoader training(parts[0], {.batch_size = 100, .shuffle = true});
  pf::DataLoader held_out(parts[1], {.batch_size = 100});

  DigitModel model;
  for (int epoch = 0; epoch < 5; ++epoch) {
    for_each_digit(training.epoch(epoch),
                   [&](Pixels image, std::int64_t label) { model.learn(image, label); });
    double right = 0;
    for_each_digit(held_out.epoch(epoch), [&](Pixels image, std::int64_t label) {
      const Chances chances = model.predict(image);
      if (std::ranges::max_element(chances) - chances.begin() == label) ++right;
    });
    std::printf("epoch %d  %.1f%% right of %zu held-out images\n", epoch + 1,
                100 * right / static_cast<double>(parts[1].size()), parts[1].size());
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 3 || argv[1][0] == '-') {
    std::fputs(
        "usage: mnist FOLDER [SPLIT]\nSPLIT starts the files' names: t10k (the default) or "
        "train.\n",
        stderr);
    return 2;
  }
  train(pf::open_mnist(argv[1], argc == 3 ? argv[2] : "t10k"));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
