#include "loader/kernels.hpp"

namespace pinfeed::test {

std::unique_ptr<Kernels> real_kernels() { return nullptr; }

}  // namespace pinfeed::test
