#include <pinfeed/detail/owner_process.hpp>

#include <pthread.h>

namespace pinfeed::detail {

std::atomic<unsigned> OwnerProcess::forks_ = 0;
const int OwnerProcess::kForkHandler = pthread_atfork(nullptr, nullptr, [] { ++forks_; });

}  // namespace pinfeed::detail
