#include "process_mark.hpp"

#include <pthread.h>

#include <pinfeed/error.hpp>

namespace pinfeed::detail {

std::atomic<unsigned> ProcessMark::forks_ = 0;
const int ProcessMark::kForkHandler = pthread_atfork(nullptr, nullptr, [] { ++forks_; });

void ProcessMark::refuse() {
  throw CudaError(
      "this process was forked from one that uses the GPU, and CUDA does not survive a fork.\n"
      "  Use device and pinned memory in the parent only, or choose thread workers.");
}

}  // namespace pinfeed::detail
