#pragma once

// What a C++ block in the manual may use without declaring it.

#include <algorithm>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <utility>

#include <pinfeed/allocator.hpp>
#include <pinfeed/pinfeed.hpp>
#include <pinfeed/video.hpp>
#include <pinfeed/vision.hpp>

namespace pf = pinfeed;
namespace pv = pinfeed::vision;

struct Context {
  pv::ImageFolder photos{"photos", pv::train_transform(32)};
  pf::DataLoader loader{photos, {.batch_size = 8, .num_workers = 0}};
  std::string checkpoint;
  pf::Stream stream = nullptr;
  struct CUgraph_st* graph = nullptr;
};

// The reader's own code.
template <class... Arguments>
void step(const Arguments&... /*arguments*/) {}
template <class... Arguments>
void launch_your_kernel(const Arguments&... /*arguments*/) {}

/// Called for each loader that a block declares.
void take_a_batch(pf::DataLoader& loader);

/// What runs each page's blocks, by the page's file name.
std::map<std::string, std::function<void()>>& pages();

template <class Page>
bool add_page(const char* name) {
  return pages().emplace(name, [] { Page().run(); }).second;
}
