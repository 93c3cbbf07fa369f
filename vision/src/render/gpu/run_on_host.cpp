#include <memory>
#include <numeric>

#include "render/gpu/kernels/all.hpp"
#include "render/gpu/run.hpp"

namespace pinfeed::vision::detail::gpu {
namespace {

template <int Threads>
struct HostTeam {
  template <class Step>
  void each(const Step& step) const {
    for (int thread = 0; thread < Threads; ++thread) step(thread);
  }

  template <class Step>
  bool any(const Step& step) const {
    bool found = false;
    each([&](int thread) { found = step(thread) || found; });
    return found;
  }

  template <class T, class Join>
  void scan(std::array<T, Threads + 1>& values, T identity, const Join& join) const {
    values.back() = identity;
    std::exclusive_scan(values.begin(), values.end(), values.begin(), identity, join);
  }
};

}  // namespace

void run_on_host(const KernelRound& round) {
  for_each_kernel(round, []<class Kernel>(const auto& args) {
    HostTeam<Kernel::kThreads> team;
    const auto shared = std::make_unique<typename Kernel::Shared>();
    for (std::uint32_t block = 0; block < Kernel::grid(args); ++block) {
      Kernel::run(team, *shared, args, block);
    }
  });
}

}  // namespace pinfeed::vision::detail::gpu
