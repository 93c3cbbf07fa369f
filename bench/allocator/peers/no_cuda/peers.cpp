#include "peers/peers.hpp"

namespace pinfeed::bench_allocator {

std::vector<Contender> cuda_contenders() { return {}; }

}  // namespace pinfeed::bench_allocator
