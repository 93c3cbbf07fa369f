#pragma once

#include <torch/torch.h>

#include <cstdint>

namespace nn = torch::nn;

inline nn::Sequential normalized_convolution(std::int64_t inputs, std::int64_t outputs,
                                             std::int64_t side, std::int64_t stride) {
  const auto options = nn::Conv2dOptions(inputs, outputs, side).stride(stride).padding(side / 2);
  return nn::Sequential(nn::Conv2d(nn::Conv2dOptions(options).bias(false)),
                        nn::BatchNorm2d(outputs));
}

class ResidualBlock : public nn::Module {
 public:
  ResidualBlock(std::int64_t inputs, std::int64_t outputs, std::int64_t stride)
      : first_(register_module("first", normalized_convolution(inputs, outputs, 3, stride))),
        second_(register_module("second", normalized_convolution(outputs, outputs, 3, 1))) {
    if (stride == 1) return;
    shortcut_ = register_module("shortcut", normalized_convolution(inputs, outputs, 1, stride));
  }

  torch::Tensor forward(const torch::Tensor& x) {
    const torch::Tensor change = second_->forward(first_->forward(x).relu());
    return (change + (shortcut_ ? shortcut_->forward(x) : x)).relu();
  }

 private:
  nn::Sequential first_;
  nn::Sequential second_;
  nn::Sequential shortcut_{nullptr};
};

inline nn::Sequential resnet18(std::int64_t classes) {
  nn::Sequential net = normalized_convolution(3, 64, 7, 2);
  net->push_back(nn::ReLU());
  net->push_back(nn::MaxPool2d(nn::MaxPool2dOptions(3).stride(2).padding(1)));
  std::int64_t inputs = 64;
  for (const std::int64_t width : {64, 128, 256, 512}) {
    net->push_back(std::make_shared<ResidualBlock>(inputs, width, width == inputs ? 1 : 2));
    net->push_back(std::make_shared<ResidualBlock>(width, width, 1));
    inputs = width;
  }
  net->push_back(nn::AdaptiveAvgPool2d(1));
  net->push_back(nn::Flatten());
  net->push_back(nn::Linear(inputs, classes));
  return net;
}
