// Linked into programs/allocator.cpp, which may use no internal header itself.

#include <pinfeed/detail/simulated_gpu.hpp>

#include <memory>

std::shared_ptr<void> simulate_gpu() { return std::make_shared<pinfeed::detail::SimulatedGpus>(); }
