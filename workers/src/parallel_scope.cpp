#include <pinfeed/detail/parallel_scope.hpp>

#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <list>
#include <system_error>
#include <thread>

#include <pinfeed/detail/host_limits.hpp>

namespace pinfeed::detail {
namespace {

/// A thread that takes an arena's tasks while it waits for one that never runs.
class ArenaHelper {
 public:
  explicit ArenaHelper(tbb::task_arena& arena)
      : never_run_(group_.defer([] {})),
        thread_([this, &arena] { arena.execute([this] { group_.wait(); }); }) {}
  ArenaHelper(const ArenaHelper&) = delete;
  ArenaHelper& operator=(const ArenaHelper&) = delete;
  ~ArenaHelper() {
    never_run_ = {};
    thread_.join();
  }

 private:
  tbb::task_group group_;
  tbb::task_handle never_run_;
  std::thread thread_;
};

}  // namespace

void run_in_parallel_scope(int threads, const std::function<void()>& work) {
  const int count = threads > 0 ? threads : cpu_limits().usable();
  tbb::task_arena arena(count, static_cast<unsigned>(count));
  arena.execute([&] {
    std::list<ArenaHelper> helpers;
    try {
      for (int helper = 1; helper < count; ++helper) helpers.emplace_back(arena);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do
    }
    work();
  });
}

}  // namespace pinfeed::detail
