#pragma once

// What a C++ block in the docs may use without declaring it.

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <iostream>
#include <utility>

#include <pinfeed/allocator.hpp>
#include <pinfeed/pinfeed.hpp>
#include <pinfeed/vision.hpp>

namespace pf = pinfeed;
namespace pv = pinfeed::vision;

extern std::filesystem::path root;
extern std::string checkpoint;
extern pf::AnyDataset dataset;
extern pv::ImageFolder photos;
extern pf::DataLoader loader;
extern pf::Stream stream;
extern struct CUgraph_st* graph;
extern std::size_t n;

/// The reader's own training step.
template <class... Arguments>
void step(const Arguments&... /*arguments*/) {}
