// Trains a ResNet-18 with libtorch on FOLDER/CLASS/*.jpg, on a GPU if there is one.

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <exception>
#include <string_view>

#include <pinfeed/torch.hpp>
#include <pinfeed/vision.hpp>

#include "resnet.hpp"

namespace pf = pinfeed;

namespace {

struct Settings {
  const char* folder = nullptr;
  int epochs = 10;
  int batch_size = 64;
  int image_size = 224;
};

bool read_positive(std::string_view text, int& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() && number > 0;
}

void train(const Settings& settings) {
  const torch::Device device(torch::cuda::is_available() ? "cuda:0" : "cpu");
  const pf::vision::ImageFolder photos(settings.folder,
                                       pf::vision::train_transform(settings.image_size));
  // A last batch of one image would give batch normalisation nothing to average.
  pf::DataLoader loader(photos,
                        {.batch_size = std::min<std::size_t>(settings.batch_size, photos.size()),
                         .shuffle = true,
                         .drop_last = true,
                         .device = device.str()});

  torch::manual_seed(0);
  nn::Sequential net = resnet18(static_cast<std::int64_t>(photos.classes().size()));
  net->to(device);
  torch::optim::Adam optimizer(net->parameters(), 3e-4);

  for (int epoch = 0; epoch < settings.epochs; ++epoch) {
    torch::Tensor total = torch::zeros({}, device);
    for (const pf::Batch& batch : loader.epoch(epoch)) {
      const torch::Tensor logits = net->forward(pf::to_torch(batch["image"]));
      const torch::Tensor loss = torch::cross_entropy_loss(logits, pf::to_torch(batch["label"]));
      optimizer.zero_grad();
      loss.backward();
      optimizer.step();
      total += loss.detach();
    }
    std::printf("epoch %d on %s: loss %.3f, waiting %.0f%%\n", epoch, device.str().c_str(),
                total.item<double>() / static_cast<double>(loader.size()),
                100 * loader.stats().wait_fraction());
  }
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  if (argc < 2 || argc > 5 || (argc > 2 && !read_positive(argv[2], settings.epochs)) ||
      (argc > 3 && !read_positive(argv[3], settings.batch_size)) ||
      (argc > 4 && !read_positive(argv[4], settings.image_size))) {
    std::fputs("usage: torch_resnet FOLDER [EPOCHS [BATCH_SIZE [IMAGE_SIZE]]]\n", stderr);
    return 2;
  }
  settings.folder = argv[1];
  try {
    train(settings);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
